"""Bounds on what a definition may ask for. Each lies well above any published model."""

import math
from collections.abc import Iterable

from ortops.errors import ConversionError

DEFINITION_BYTES = 8 * 2**20
NESTING = 32
LAYERS = 50_000
CONSTANT_VALUES = 2**24
ALL_CONSTANT_VALUES = 2**26


def check_constant(shape: Iterable[int]) -> None:
    """Refuse to compute a tensor of this shape at conversion if it is too large."""
    if (count := math.prod(shape)) > CONSTANT_VALUES:
        raise ConversionError(
            f"it needs a constant of {count:,} values; the limit is {CONSTANT_VALUES:,}"
        )


def check_layer_count(file: str, count: int) -> None:
    if count > LAYERS:
        raise ConversionError(f"{file}: it has {count:,} layers; the limit is {LAYERS:,}")
