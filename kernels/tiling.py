"""Cut a layout into boxes that are long runs both in the source and in the target."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ortops.kernels.layout import Layout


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


def in_words(layout: Layout, word: int) -> list[TiledAxis]:
    """The axes, innermost first, in words of this many bytes."""
    *outer, run = layout
    axes = [TiledAxis(run.length // word, 1, 1)]
    for length, stride in reversed(outer):
        axes.append(TiledAxis(length, stride // word, axes[-1].length * axes[-1].target))
    return [axis for axis in axes if axis.length > 1] or axes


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


def tile_count(axes: Iterable[TiledAxis]) -> int:
    return math.prod(axis.tiles for axis in axes)
