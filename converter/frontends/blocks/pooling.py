"""Pooling in floor mode with explicit padding, which every runtime reads alike."""

from dataclasses import replace

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import pad
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

LOWEST = float(np.finfo(np.float32).min)


def max_pool(x: Tensor, pool: Window) -> Tensor:
    pool = pool.fitted(x)
    if pool.has_empty_windows:  # MaxPool refuses them
        x = pad(x, pool.before, pool.after, LOWEST)
        pool = replace(pool, before=[0, 0], after=[0, 0])
    return op.MaxPool(x, **pool.attributes)


def average_pool(x: Tensor, pool: Window, *, count_padding: bool = False) -> Tensor:
    """Average each window. Counted padding is as wide as `before`; any overhang never counts."""
    pool = pool.fitted(x)
    if pool.has_empty_windows:
        raise ConversionError("a window lies wholly outside the input and would average to NaN")
    count_padding &= any(pool.before)
    overhang = [max(0, end - start) for start, end in zip(pool.before, pool.after, strict=True)]
    if count_padding and any(overhang):
        padded = pad(x, pool.before, pool.before)
        return average_pool(padded, replace(pool, before=[0, 0], after=overhang))
    return op.AveragePool(x, count_include_pad=int(count_padding), **pool.attributes)
