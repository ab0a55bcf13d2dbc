"""A Gaussian filter in many dimensions, on the permutohedral lattice (Adams et al., 2010)."""

import numpy as np

from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    reduce,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError


class Lattice:
    """The lattice around some points, each a row of `features` in units of the Gaussian's width."""

    def __init__(self, features: Tensor) -> None:
        if current().opset < 16:
            raise ConversionError("it needs opset 16 or later")
        d = features.fixed(1)
        self.points = features.dims[0]
        nearest, rank, self.shares = _enclosing_simplex(features)
        # One integer names a vertex: its first d coordinates, as digits of a large base.
        digits = np.array([(2 ** (60 // d)) ** i for i in range(d)] + [0], np.int64)
        corner = np.arange(d + 1, dtype=np.float32)[:, None]
        wraps = cast(unsqueeze(rank, 1) + corner > d)
        coordinates = cast(unsqueeze(nearest, 1) + corner - wraps * (d + 1), INT64)
        codes = flatten(op.MatMul(coordinates, digits), 0)
        vertices, self.corners = _numbered(codes)
        self.count = vertices.dims[0]
        steps = digits * (d + 1) - digits.sum()
        self.neighbours = [
            split(self._find(vertices, [step, -step]), [self.count] * 2, 0) for step in steps
        ]
        self.totals = self._filter(expand(1.0, [self.points, 1])) + 1e-20

    def _find(self, vertices: Tensor, steps: list[int]) -> Tensor:
        """Return the number of the vertex at each step from each vertex, or -1."""
        known, numbers = _numbered(concat([vertices, *(vertices + int(s) for s in steps)], 0))
        own, wanted = split(numbers, [self.count, self.count * len(steps)], 0)
        table = op.ScatterElements(expand(-1, known.dims), own, arange(self.count))
        return op.Gather(table, wanted)

    def _filter(self, values: Tensor) -> Tensor:
        """Splat, blur along each axis, and slice."""
        width, shares = values.dims[1], unsqueeze(self.shares, 2)
        parts = flatten(unsqueeze(values, 1) * shares, 0, 2)
        grid = expand(0.0, [self.count, width])
        grid = op.ScatterND(grid, unsqueeze(self.corners, 1), parts, reduction="add")
        for ahead, behind in self.neighbours:
            filled = concat([grid, expand(0.0, [1, width])], 0)  # -1 reads this last row
            grid = grid + (op.Gather(filled, ahead) + op.Gather(filled, behind)) * 0.5
        around = reshape(op.Gather(grid, self.corners), [*self.shares.dims, width])
        return reduce("Sum", around * shares, [1], keep=False)

    def average(self, values: Tensor) -> Tensor:
        """Replace each point's row by the weighted mean of the rows near it."""
        return self._filter(values) / self.totals


def _numbered(codes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct codes, and where each code is among them."""
    distinct, _, places = op.several(3, "Unique", codes)
    return distinct.shaped([None]), places.shaped(codes.dims)


def _enclosing_simplex(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each point's simplex, as a vertex and an order of axes, and its barycentric shares."""
    d = features.fixed(1)
    axes = np.arange(1, d + 1)
    basis = np.tri(d, d + 1) - np.eye(d, d + 1, 1) * axes[:, None]
    basis *= (np.sqrt(2 / 3) * (d + 1) / np.sqrt(axes * (axes + 1)))[:, None]
    elevated = op.MatMul(features, basis)
    cell = op.Round(elevated / (d + 1))
    rest = elevated - cell * (d + 1)
    own, other = unsqueeze(rest, 2), unsqueeze(rest, 1)
    above = (own < other) | (op.Equal(own, other) & np.tri(d + 1, k=-1, dtype=bool))
    rank = reduce("Sum", cast(above), [2], keep=False) + reduce("Sum", cell, [1])
    wrap = (cast(rank < 0) - cast(rank > d)) * (d + 1)
    rank, nearest = rank + wrap, cell * (d + 1) + wrap
    rising = op.ScatterElements(rest, cast(d - rank, INT64), (rest - wrap) / (d + 1), axis=1)
    previous = concat([narrow(rising, 1, d, 1) - 1, narrow(rising, 1, 0, d)], 1)
    return nearest, rank, rising - previous
