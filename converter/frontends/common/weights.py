"""Hand each layer its learned values: from the user, from the file, or a declared default."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ortops.converter.frontends.common.records import Record
from ortops.converter.graph import Array
from ortops.errors import ConversionError

Supplied: TypeAlias = Mapping[str, Sequence[Array]]
Default: TypeAlias = Callable[[tuple[int, ...]], Array]

NO_WEIGHTS = (
    "it has weights, but no weights file was given; to try the net without, "
    "say stand_in_weights=True (--stand-in-weights)"
)


def blank(shape: Sequence[int]) -> Array:
    """Return ones that take no memory, for weights whose values do not matter."""
    if (count := math.prod(shape)) >= 2**48:
        raise ConversionError(f"it declares {count:,} weights, more than any file holds")
    return np.broadcast_to(np.float32(1), shape)


def fit(values: Array, shape: tuple[int, ...], origin: str) -> Array:
    """Check stored values against the shape that the definition asks for."""

    def core(sizes: Sequence[int]) -> list[int]:  # files differ in leading and trailing ones
        kept = [axis for axis, size in enumerate(sizes) if size != 1]
        return list(sizes[kept[0] : kept[-1] + 1]) if kept else []

    if core(values.shape) != core(shape):
        raise ConversionError(
            f"it needs weights of shape {list(shape)}, but {origin} has {list(values.shape)}; "
            "check that the weights belong to this definition and this input size"
        )
    if not np.isfinite(values).all():
        raise ConversionError(
            f"its weights in {origin} hold NaN or infinity; use a snapshot from before the "
            "training diverged"
        )
    return values if values.shape == shape else values.reshape(shape)


class Weights:
    """The weights of one lowering. This base has none, and serves to find shapes."""

    def __init__(self, supplied: Supplied | None = None) -> None:
        self.supplied = supplied or {}

    @property
    def are_blank(self) -> bool:
        return type(self) is Weights

    def stored_shapes(self, record: Record) -> list[tuple[int, ...]]:
        """Return the shapes of the layer's blobs, where the format records them."""
        return [values.shape for values in self.supplied.get(record.name, [])]

    def take(
        self, record: Record, index: int, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        """Return the layer's blob number `index`."""
        return blank(shape)

    def take_or_make(
        self, record: Record, index: int, shape: tuple[int, ...], make: Default
    ) -> Array:
        """Return a blob of a net without a weights file."""
        given = self.from_user(record, index, shape)
        return make(shape) if given is None else given

    def from_user(self, record: Record, index: int, shape: tuple[int, ...]) -> Array | None:
        arrays = self.supplied.get(record.name, [])
        return fit(arrays[index], shape, "blobs=") if index < len(arrays) else None

    def finish_layer(self, record: Record, taken: int) -> None:
        """Refuse blobs that the layer left unread."""
        if (stored := len(self.stored_shapes(record))) > taken:
            raise ConversionError(
                f"it takes {taken} weight blobs, but {stored} were given for it; "
                "check that the weights belong to this definition"
            )

    def dry_run(self) -> "Weights | None":
        """Return weights that check the file's length alone, where only that can be checked."""
        return None

    def mismatch(self, layers: Sequence[Record]) -> str | None:
        """Say why the file as a whole does not match the lowered layers."""
        return None
