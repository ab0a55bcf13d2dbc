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
    margins = [max(gain, 0) for gain in gains]
    return pad(x, margins, margins)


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


def pixel_grid(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's row and column."""
    height, width = nchw(x)[2:]
    return unsqueeze(cast(arange(height)), 1), cast(arange(width))


def rows_and_columns(x: Tensor, field: Tensor) -> Sequence[Tensor]:
    """Split a field over x, whose channels are (right, down)."""
    check_joinable([x, field], apart_from=1)
    if nchw(field)[1] != 2:
        raise ConversionError(f"its second bottom {field.shape} must have two channels")
    return split(field, [1, 1], 1)[::-1]


def sample(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Read x bilinearly at places of shape [N, 1, height, width]. Outside it lie zeros."""
    batch, channels, height, width = nchw(x)
    corners = []
    for place, size in ((rows, height), (columns, width)):
        low, last = op.Floor(place), cast([size - 1])
        pairs = []
        for index, share in ((low, 1 + low - place), (low + 1, place - low)):
            inside = op.Min(op.Relu(index), last)
            pairs.append((cast(inside, INT64), share * cast(op.Equal(inside, index))))
        corners.append(pairs)

    def read(row: Tensor, column: Tensor) -> Tensor:
        index = flatten(row * width + column, 2)
        index = expand(index, [batch, channels, index.dims[2]])
        values = op.GatherElements(flatten(x, 2), index, axis=2)
        return reshape(values, [batch, channels, *rows.dims[2:]])

    a, b, c, d = (read(i, j) * (p * q) for i, p in corners[0] for j, q in corners[1])
    return a + b + c + d


def warp(x: Tensor, flow: Tensor, reach: float, outside: float = 0.0) -> Tensor:
    """Read x at each pixel plus its flow. The last row and column extend by `reach`."""
    places, inside = [], []
    for own, move, size in zip(pixel_grid(x), rows_and_columns(x, flow), x.dims[2:], strict=True):
        place, last = move + own, cast([size - 1])
        inside.append(~(place < 0) & (place < last + reach if reach else ~(place > last)))
        places.append(op.Min(place, last))
    return op.Where(inside[0] & inside[1], sample(x, *places), outside)
