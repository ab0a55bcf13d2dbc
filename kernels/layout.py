"""What a permutation does to memory, whatever the shape and dtype that it came from."""

from collections.abc import Iterable
from typing import NamedTuple


class Axis(NamedTuple):
    """One axis of the result: its length, and how far one step along it moves in the source."""

    length: int
    stride: int


Layout = tuple[Axis, ...]


def byte_layout(lengths: Iterable[int], strides: Iterable[int], itemsize: int) -> Layout:
    """The fewest axes that visit a view's bytes in C order.

    Axes that stay adjacent merge. The last axis is always a run of consecutive bytes: one
    element, or a whole row if rows move intact.
    """
    merged = [Axis(itemsize, 1)]
    for length, stride in reversed(list(zip(lengths, strides, strict=True))):
        inner = merged[0]
        if stride == inner.length * inner.stride:
            merged[0] = Axis(length * inner.length, inner.stride)
        elif length > 1:
            merged.insert(0, Axis(length, stride))
    return tuple(merged)
