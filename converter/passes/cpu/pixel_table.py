"""In NHWC a pixel is a row of a table, so one Gather crops, strides, repeats or reorders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from ortops.converter.graph import Array, Dim, Tensor, op
from ortops.converter.graph.shapes import arange, flatten, reshape, unsqueeze

# Row or column numbers: an array where the size is known now.
Positions: TypeAlias = Array | Tensor


def positions(count: Dim) -> Positions:
    return np.arange(count) if isinstance(count, int) else arange(count)


@dataclass(frozen=True)
class PixelTable:
    """A map whose pixels lie in any order, and maybe in pieces, in a table of [N, rows, width]."""

    table: Tensor
    # From the rows and columns of the map to offsets in the table: by row, by column, by piece.
    place: Callable[[Positions, Positions], tuple[Positions, Positions, Positions]]

    @classmethod
    def of(cls, x: Tensor) -> Self:
        width = x.dims[2]
        return cls(flatten(x, 1, 3), lambda row, column: (row * width, column, np.arange(1)))

    def take(self, rows: Positions, columns: Positions) -> Tensor:
        """Return the map [N, rows, columns, C] of these pixels."""
        by_row, by_column, by_piece = self.place(rows, columns)
        # The sum folds when the session opens, which keeps the file small.
        indices = op.Add(_spread(by_row, 2), _spread(by_column, 1) + by_piece)
        pieces = op.Gather(self.table, indices, axis=1)
        dims = [self.table.dims[0], _count(rows), _count(columns)]
        return reshape(pieces, [*dims, _count(by_piece) * self.table.dims[2]])


def _spread(offsets: Positions, axes: int) -> Positions:
    if isinstance(offsets, Tensor):
        return unsqueeze(offsets, *range(1, 1 + axes))
    return offsets.reshape(-1, *[1] * axes)


def _count(offsets: Positions) -> Dim:
    return offsets.dims[0] if isinstance(offsets, Tensor) else len(offsets)
