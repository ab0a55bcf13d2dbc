"""Cut a layout into boxes that are long runs both in the source and in the target."""

import math
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ortops.kernels.layout import Layout

WORD_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


class Plan(NamedTuple):
    """How a gather kernel is built and launched, with one work group for each tile."""

    kernel: str
    macros: Mapping[str, object]
    group_size: int
    packed: bytes  # the kernel's own `Plan` struct


@dataclass(eq=False)
class TiledAxis:
    """An axis, with its strides in words and the length of one tile along it."""

    length: int
    source: int
    target: int
    extent: int = 1

    @property
    def tiles(self) -> int:
        return math.ceil(self.length / self.extent)


def in_words(layout: Layout, address: int) -> tuple[int, list[TiledAxis]]:
    """The widest word that the alignment allows, in bytes, and the axes, innermost first."""
    *outer, run = layout
    word = math.gcd(8, address, run.length, *(axis.stride for axis in outer))
    axes = [TiledAxis(run.length // word, 1, 1)]
    for length, stride in reversed(outer):
        axes.append(TiledAxis(length, stride // word, axes[-1].length * axes[-1].target))
    return word, [axis for axis in axes if axis.length > 1] or axes


def source_order(axes: Iterable[TiledAxis]) -> list[TiledAxis]:
    return sorted(axes, key=lambda axis: abs(axis.source))


def volume(axes: Iterable[TiledAxis]) -> int:
    return math.prod(axis.extent for axis in axes)


def grow_tile(axes: list[TiledAxis], capacity: int, target_run: int, multiple: int) -> None:
    """Set the extents: a run of about `target_run` words in the target, then as long a run in the
    source as `capacity` allows, then more of the target if there is still room.

    Extents cut their axes evenly, into multiples of `multiple` where possible.
    """
    for side, room in (axes, target_run), (source_order(axes), capacity), (axes, capacity):
        for axis in side:
            limit = room * axis.extent // volume(axes)
            unit = math.gcd(axis.length, multiple) if limit >= multiple else 1
            tiles = math.ceil(axis.length / (limit - limit % unit))
            axis.extent = max(axis.extent, math.ceil(axis.length / unit / tiles) * unit)
            if axis.tiles > 1:
                break


def pack_grid(axes: list[TiledAxis]) -> list[bytes]:
    """A `GridAxis` (common.cl) for each axis that has several tiles, and at least one."""
    return [
        struct.pack("4q", axis.extent, axis.length - axis.extent, axis.source, axis.target)
        + pack_divisor(axis.tiles).ljust(16, b"\0")
        for axis in [axis for axis in axes if axis.tiles > 1] or axes[:1]
    ]


def pack_divisor(value: int) -> bytes:
    """A `Divisor` (common.cl), by Granlund and Montgomery's method."""
    shift = (value - 1).bit_length()
    return struct.pack("3I", value, 2**32 * (2**shift - value) // value + 1, shift)
