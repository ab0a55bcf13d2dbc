"""Compare two maps, or move one by a field of flow."""

from collections.abc import Sequence

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    check_joinable,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    pad,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError


def _resized(x: Tensor, gains: Sequence[int]) -> Tensor:
    """Pad both sides of the last two axes with zeros, or crop them by a negative amount."""
    for axis, gain in enumerate(gains, 2):
        x = narrow(x, axis, -gain, x.dims[axis] + 2 * gain) if gain < 0 else x
    return pad(x, *[[max(gain, 0) for gain in gains]] * 2)


def correlate(
    x: Tensor, y: Tensor, rows: Sequence[int], columns: Sequence[int], margins: Sequence[int]
) -> Tensor:
    """Return the mean of x * y over channels, with y displaced by each row and column in turn."""
    nchw(x)
    check_joinable([x, y])
    reaches = [max(map(abs, steps)) for steps in (rows, columns)]
    x = transpose(_resized(x, [-margin for margin in margins]) / x.fixed(1), 0, 2, 3, 1)
    y = transpose(_resized(y, [r - m for r, m in zip(reaches, margins, strict=True)]), 0, 2, 1, 3)
    # One product compares each pixel with a whole row; the band around its diagonal is wanted.
    starts = arange(x.dims[2]) * (y.dims[3] + 1)
    band = unsqueeze(starts, 0) + (np.array(columns)[:, None] + reaches[1])
    products = (op.MatMul(x, narrow(y, 1, reaches[0] + row, x.dims[1])) for row in rows)
    costs = concat([op.Gather(flatten(product, 2), band, axis=2) for product in products], 2)
    return transpose(costs, 0, 2, 1, 3)


def warp(x: Tensor, flow: Tensor, outside: float) -> Tensor:
    """Read x bilinearly at each pixel plus its flow, which is (right, down)."""
    batch, channels, height, width = nchw(x)
    check_joinable([x, flow], apart_from=1)
    if flow.fixed(1) != 2:
        raise ConversionError(f"its flow {flow.shape} must have two channels")
    right, down = split(flow, [1, 1], 1)
    places = down + unsqueeze(cast(arange(height)), 1), right + cast(arange(width))
    corners, inside = [], []
    for place, size in zip(places, (cast([height]), cast([width])), strict=True):
        inside.append(~(place < 0) & (place < size))
        low = op.Floor(op.Where(inside[-1], place, 0.0))
        corners.append([(low, 1 + low - place), (op.Min(low + 1, size - 1), place - low)])

    def read(row: Tensor, column: Tensor) -> Tensor:
        index = flatten(cast(row, INT64) * width + cast(column, INT64), 2)
        index = expand(index, [batch, channels, height * width])
        return reshape(op.GatherElements(flatten(x, 2), index, axis=2), x.dims)

    a, b, c, d = (read(i, j) * (p * q) for i, p in corners[0] for j, q in corners[1])
    return op.Where(inside[0] & inside[1], a + b + c + d, outside)
