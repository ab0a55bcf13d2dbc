"""Pooling in floor mode with explicit padding, which every runtime reads alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require, size_of
from ortops.converter.graph.shapes import pad, product, reshape
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

LOWEST = float(np.finfo(np.float32).min)
_MOST_AXES = 5  # that runtimes pool, counting the batch and the channels


def fitted(pool: Window, x: Tensor) -> Window:
    """Drop the end padding that no window reaches."""
    after = list(pool.after)
    for axis, size in enumerate(x.sizes[2:]):
        problem = f"its input {x.shape} is smaller than its window"
        require(size_of(x, 2 + axis), -pool.spare(axis), problem)
        if size is not None:
            after[axis] = max(0, after[axis] - (size + pool.spare(axis)) % pool.strides[axis])
    return replace(pool, after=after)


def max_pool(x: Tensor, pool: Window) -> Tensor:
    if x.rank > _MOST_AXES:
        return axis_by_axis(max_pool, x, pool)
    pool = fitted(pool, x)
    if pool.is_pointwise and max(pool.strides) == 1:  # MNN is wrong on one between transposes
        return op.Identity(x)
    if pool.has_empty_windows:  # MaxPool refuses them
        x = pad(x, pool.before, pool.after, LOWEST)
        pool = replace(pool, before=(), after=())
    return op.MaxPool(x, **pool.attributes)


def average_pool(x: Tensor, pool: Window, *, count_padding: bool = False) -> Tensor:
    """Average each window. Counted padding is as wide as `before`; any overhang never counts."""
    if x.rank > _MOST_AXES:
        return axis_by_axis(partial(average_pool, count_padding=count_padding), x, pool)
    pool = fitted(pool, x)
    if pool.has_empty_windows:
        raise ConversionError("a window lies wholly outside the input and would average to NaN")
    count_padding &= any(pool.before)
    overhang = [max(0, end - start) for start, end in zip(pool.before, pool.after, strict=True)]
    if count_padding and any(overhang):
        padded = pad(x, pool.before, pool.before)
        return average_pool(padded, replace(pool, before=(), after=overhang))
    return op.AveragePool(x, count_include_pad=int(count_padding), **pool.attributes)


def axis_by_axis(apply: Callable[[Tensor, Window], Tensor], x: Tensor, pool: Window) -> Tensor:
    """A maximum or an average over a box is one along each of its edges in turn."""
    sides = zip(pool.kernel, pool.strides, pool.before, pool.after, strict=True)
    for axis, (kernel, stride, before, after) in enumerate(sides, 2):
        if (kernel, stride, before, after) == (1, 1, 0, 0):
            continue
        outer, inner = x.dims[:axis], x.dims[axis + 1 :]
        planes = reshape(x, [outer[0], product(outer[1:]), x.dims[axis], product(inner)])
        y = apply(planes, Window([kernel, 1], [stride, 1], [before, 0], [after, 0]))
        x = reshape(y, [*outer, y.dims[2], *inner])
    return x
