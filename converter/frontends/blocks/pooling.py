"""Pooling in floor mode with explicit padding, which every runtime reads alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import pad
from ortops.errors import ConversionError

LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Pool:
    kernel: Sequence[int]
    strides: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]

    def fitted(self, x: Tensor) -> "Pool":
        """Drop the end padding that no window reaches."""
        after = list(self.after)
        for axis, size in enumerate(x.sizes[2:]):
            if size is not None:
                room = size + self.before[axis] + after[axis] - self.kernel[axis]
                if room < 0:
                    raise ConversionError(f"its input {x.shape} is smaller than its window")
                after[axis] = max(0, after[axis] - room % self.strides[axis])
        return replace(self, after=after)

    @property
    def has_empty_windows(self) -> bool:
        return any(max(p) >= k for k, *p in zip(self.kernel, self.before, self.after, strict=True))

    @property
    def attributes(self) -> dict[str, list[int]]:
        pads = [*self.before, *self.after]
        return {"kernel_shape": list(self.kernel), "strides": list(self.strides), "pads": pads}


def max_pool(x: Tensor, pool: Pool) -> Tensor:
    pool = pool.fitted(x)
    if pool.has_empty_windows:  # MaxPool refuses them
        x = pad(x, pool.before, pool.after, LOWEST)
        pool = replace(pool, before=[0, 0], after=[0, 0])
    return op.MaxPool(x, **pool.attributes)


def average_pool(x: Tensor, pool: Pool, *, count_padding: bool = False) -> Tensor:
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
