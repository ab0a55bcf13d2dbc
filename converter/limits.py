"""Bounds on what a definition may ask for. Each lies well above any published model."""

from ortops.errors import ConversionError

NESTING = 32
LAYERS = 50_000
PARTS = 1024  # of one layer: anchors, priors in a cell, or groups of a route
CONSTANT_VALUES = 2**24
ALL_CONSTANT_VALUES = 2**26
STAND_IN_VALUES = 500_000_000  # what fits in one ONNX file


def check_parts(count: int, what: str) -> None:
    if count > PARTS:
        raise ConversionError(f"it has {count:,} {what}; the limit is {PARTS:,}")


def check_layer_count(file: str, count: int) -> None:
    if count > LAYERS:
        raise ConversionError(f"{file}: it has {count:,} layers; the limit is {LAYERS:,}")
