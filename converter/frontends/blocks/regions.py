"""Pool or sample a map inside regions, which are rows of a picture's index and four corners."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.graph import Dim, Tensor, current, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    flatten,
    narrow,
    nchw,
    product,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError


def region_rows(regions: Tensor) -> Tensor:
    """View the regions as [regions, 5], with or without their trailing axes of one."""
    values = product(regions.dims[1:])
    if isinstance(values, int) and values != 5:
        raise ConversionError(
            f"a region is a picture's index and four corners, but its regions are {regions.shape}"
        )
    return reshape(regions, [regions.dims[0], 5])


def rounded(x: Tensor) -> Tensor:
    """Halves go away from zero, unlike in ONNX's Round."""
    return op.Sign(x) * op.Floor(op.Abs(x) + 0.5)


def steps(start: Tensor, length: Tensor, bins: int, count: int) -> Tensor:
    """Return the first `count` edges of each region's equal bins on one axis: [regions, count]."""
    current().reserve(count)
    return np.arange(count, dtype=np.float32) * (length / float(bins)) + start


def covered(edges: Tensor, pixels: Tensor) -> Tensor:
    """Mark the pixels that each bin touches: [regions, bins, pixels]."""
    bins = edges.fixed(1) - 1
    first, last = op.Floor(narrow(edges, 1, 0, bins)), op.Ceil(narrow(edges, 1, 1, bins))
    return ~(pixels < unsqueeze(first, 2)) & (pixels < unsqueeze(last, 2))


def max_pool(x: Tensor, regions: Tensor, pooled_h: int, pooled_w: int, scale: float) -> Tensor:
    """Fast R-CNN's RoI pooling."""
    _, _, height, width = nchw(x)
    current().reserve(pooled_h, pooled_w)
    if current().opset < 22:  # ONNX Runtime has no later MaxRoiPool
        return op.MaxRoiPool(x, regions, pooled_shape=[pooled_h, pooled_w], spatial_scale=scale)
    images = cast(op.Gather(regions, 0, axis=1), INT64)
    _, left, top, right, bottom = split(rounded(regions * scale), [1] * 5, 1)

    def cover(low: Tensor, high: Tensor, bins: int, size: Dim) -> Tensor:
        # The edges are rounded before the start is added, whose size would round them otherwise.
        edges = np.arange(bins + 1) * (op.Max(high - low + 1, 1.0) / float(bins))
        return covered(edges, cast(arange(size)) - unsqueeze(low, 2))

    rows, columns = cover(top, bottom, pooled_h, height), cover(left, right, pooled_w, width)

    def pool(index: Tensor) -> list[Tensor]:
        planes = op.Gather(x, op.Gather(images, index))
        inside = unsqueeze(op.Gather(rows, index), 2)
        bands = reduce("Max", op.Where(inside, unsqueeze(planes, 1), LOWEST), [2])
        cells = reduce("Max", op.Where(op.Gather(columns, index), bands, LOWEST), [3], keep=False)
        return [op.Where(cells > LOWEST, cells, 0.0)]

    return loop(regions.dims[0], [], pool)[0]


class Tap(NamedTuple):
    """One of the pixels, along one axis, that each sample is mixed from: [regions, samples]."""

    pixel: Tensor
    weight: Tensor


def linear_taps(positions: Tensor, size: Dim, reach: float = 0.5) -> list[Tap]:
    """The outer pixels reach this far past their centres. Beyond that a sample is zero."""
    last = cast([size - 1])
    inside = cast(~(positions < -reach) & ~(positions > last + reach))
    positions = op.Min(op.Relu(positions), last)
    low = op.Floor(positions)
    share = (positions - low) * inside
    return [Tap(low, inside - share), Tap(op.Min(low + 1, last), share)]


def mixed(pixels: Tensor, images: Tensor, rows: Sequence[Tap], columns: Sequence[Tap]) -> Tensor:
    """Sample an NHWC map, where a pixel is one run of memory: [regions, rows, columns, C]."""
    _, height, width, _ = pixels.dims
    table, terms = flatten(pixels, 0, 3), []
    for row in rows:
        starts = unsqueeze((cast(images, INT64) * height + cast(row.pixel, INT64)) * width, 2)
        for column in columns:
            values = op.Gather(table, starts + unsqueeze(cast(column.pixel, INT64), 1))
            terms.append(values * (unsqueeze(row.weight, 2, 3) * unsqueeze(column.weight, 1, 3)))
    return op.Sum(*terms)


def over_samples(
    rows: Tensor, columns: Tensor, start: Tensor, step: Callable[..., Tensor]
) -> Tensor:
    """Fold `step(row, column, total)` over a grid as large as any region's `rows` and `columns`."""
    height, width = (
        cast(op.Ceil(op.Max(reduce("Max", flatten(x, 0), [0]), 1.0)), INT64)
        for x in (rows, columns)
    )

    def visit(index: Tensor, total: Tensor) -> list[Tensor]:
        return [step(cast(op.Div(index, width)), cast(op.Mod(index, width)), total)]

    return loop(height * width, [start], visit)[0]


def bilinear(x: Tensor, images: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    """Sample at each region's grid of positions. `images` is [regions, 1]."""
    _, _, height, width = nchw(x)
    taps = linear_taps(ys, height), linear_taps(xs, width)
    return transpose(mixed(transpose(x, 0, 2, 3, 1), images, *taps), 0, 3, 1, 2)
