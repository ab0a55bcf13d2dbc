"""The boxes that PriorBox lays over a map, and their corners by NumPy."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Numbers = tuple[float, ...]


class PriorGrid(NamedTuple):
    """A checked request. Every pair is (x, y), and all arithmetic on it is in float32."""

    cells: tuple[int, int]
    image: tuple[int, int]
    step: Numbers
    boxes: tuple[Numbers, ...]  # of one cell: centre x and y in cells, width and height in pixels
    variance: Numbers
    clip: bool

    @property
    def total(self) -> int:
        return math.prod(self.cells) * len(self.boxes)


def fill_with_numpy(priors: PriorGrid, result: Floats) -> None:
    """A corner's x depends on the column alone and its y on the row, so the two are added."""
    boxes = np.array(priors.boxes, np.float32)
    by_column, by_row = (np.zeros((n, len(boxes), 4), np.float32) for n in priors.cells)
    for axis, corners in enumerate((by_column, by_row)):
        cell = np.arange(len(corners)).astype(np.float32)[:, None]
        centre, half = (cell + boxes[:, axis]) * priors.step[axis], boxes[:, axis + 2] / 2
        corners[..., axis] = (centre - half) / priors.image[axis]
        corners[..., axis + 2] = (centre + half) / priors.image[axis]
        if priors.clip:
            corners.clip(0, 1, out=corners)
    grid = result.reshape(2, len(by_row), *by_column.shape)
    np.add(by_column, by_row[:, None], out=grid[0])
    # Four floats at once, as one 16-byte element.
    result[0, 1].view("c16")[:] = np.array(priors.variance, np.float32).view("c16")
