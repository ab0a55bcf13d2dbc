"""Pooling in floor mode with explicit padding, which every runtime reads alike."""

from dataclasses import replace

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require, size_of
from ortops.converter.graph.shapes import pad
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

LOWEST = float(np.finfo(np.float32).min)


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
    pool = fitted(pool, x)
    if pool.has_empty_windows:  # MaxPool refuses them
        x = pad(x, pool.before, pool.after, LOWEST)
        pool = replace(pool, before=[0, 0], after=[0, 0])
    return op.MaxPool(x, **pool.attributes)


def average_pool(x: Tensor, pool: Window, *, count_padding: bool = False) -> Tensor:
    """Average each window. Counted padding is as wide as `before`; any overhang never counts."""
    pool = fitted(pool, x)
    if pool.has_empty_windows:
        raise ConversionError("a window lies wholly outside the input and would average to NaN")
    count_padding &= any(pool.before)
    overhang = [max(0, end - start) for start, end in zip(pool.before, pool.after, strict=True)]
    if count_padding and any(overhang):
        padded = pad(x, pool.before, pool.before)
        return average_pool(padded, replace(pool, before=[0, 0], after=overhang))
    return op.AveragePool(x, count_include_pad=int(count_padding), **pool.attributes)
