"""Pooling with Caffe's rounding."""

from dataclasses import dataclass, replace
from enum import Enum

from ortops.converter.frontends.blocks.pooling import LOWEST, average_pool, fitted, max_pool
from ortops.converter.frontends.caffe.layers.convolution import Sliding
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    cast,
    concat,
    flatten,
    nchw,
    pad,
    product,
    reduce,
    reshape,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

Method = Enum("Method", "MAX AVE STOCHASTIC", start=0)
Rounding = Enum("Rounding", "CEIL FLOOR", start=0)


@dataclass(frozen=True)
class PoolFields(Sliding):
    """The fields of `pooling_param`."""

    pool: Method = Method.MAX
    global_pooling: bool = False
    round_mode: Rounding = Rounding.CEIL
    ceil_mode: bool = True
    torch_pooling: Unsupported = False  # NVIDIA's Caffe ignores it, and TensorRT does not

    def average(self, x: Tensor, window: Window) -> Tensor:
        return average_pool(x, window, count_padding=True)


@caffe_layer("Pooling")
def pooling(layer: LayerContext, x: Tensor, *, fields: PoolFields) -> Tensor | list[Tensor]:
    method = fields.pool
    x.axis(1)
    if x.rank == 2 or (x.rank == 3 and len(fields.kernel_size) != 1):
        x = unsqueeze(x, *range(x.rank, 4))  # Caffe fills a short shape up with ones
    with_mask = layer.top_count == 2 and method is Method.MAX
    if fields.global_pooling and method is not Method.STOCHASTIC and not with_mask:
        return op.GlobalMaxPool(x) if method is Method.MAX else op.GlobalAveragePool(x)
    if fields.global_pooling:
        fields = replace(fields, kernel_size=[x.fixed(axis) for axis in range(2, x.rank)])
    window = fields.window(x.rank - 2)
    kernel, before = list(window.kernel), list(window.before)
    if any(p >= k for p, k in zip(before, kernel, strict=True)):
        raise ConversionError(f"its pad {before} must be smaller than its kernel {kernel}")
    if fields.ceil_mode and fields.round_mode is Rounding.CEIL:
        window = _rounded_up(x, window, method, with_mask)
    if with_mask:
        values, places = op.several(2, "MaxPool", x, **fitted(window, x).attributes)
        return [values, cast(op.Mod(places, product(x.dims[2:])))]
    if method is Method.STOCHASTIC:  # at test time, each value weighs as much as itself
        return average_pool(x * x, window) / (average_pool(x, window) + 1e-37)
    return max_pool(x, window) if method is Method.MAX else fields.average(x, window)


def _rounded_up(x: Tensor, window: Window, method: Method, with_mask: bool) -> Window:
    """With padding Caffe drops a last window that misses the input: in 2-D, on both axes.

    Without, it keeps one, which only a plain maximum can express.
    """
    sides = list(zip(window.kernel, window.strides, window.before, strict=True))
    clipped = replace(window, after=[min(p + s, k) - 1 for k, s, p in sides])
    if with_mask or (x.rank == 4 and any(window.before)):
        return clipped
    whole = replace(window, after=[min(p + s, k) - 1 if p else s - 1 for k, s, p in sides])
    if method is Method.MAX or None not in x.sizes[2:]:
        return whole
    _require_same_windows(x, whole, clipped)
    return clipped


def _require_same_windows(x: Tensor, whole: Window, clipped: Window) -> None:
    for axis in range(x.rank - 2) if whole != clipped else ():
        kept, wanted = (window.positions(axis, x.dims[2 + axis]) for window in (clipped, whole))
        require(kept, wanted, "a window lies wholly outside the input and would average to NaN")


@caffe_layer("SPP")
def spatial_pyramid(x: Tensor, *, pyramid_height: Count, pool: Method = Method.MAX) -> Tensor:
    levels = pyramid_levels(x, pyramid_height, pool)
    return levels[0] if pyramid_height == 1 else concat([flatten(level) for level in levels], 1)


def pyramid_levels(x: Tensor, height: int, pool: Method, rows_only: bool = False) -> list[Tensor]:
    """Pool into 1, 2, 4... bins a side."""
    batch, channels, *sizes = nchw(x)
    if pool is Method.STOCHASTIC or height > 16:
        raise ConversionError("it takes MAX or AVE, and up to 16 levels")
    kind, filling = ("Max", LOWEST) if pool is Method.MAX else ("Mean", 0.0)
    levels = []
    for bins in (2**level for level in range(height)):
        counts = [bins, x.fixed(3) if rows_only else bins]
        kernel = [(size + n - 1) // n for size, n in zip(sizes, counts, strict=True)]
        spare = [k * n - size for k, n, size in zip(kernel, counts, sizes, strict=True)]
        for k, s in zip(kernel, spare, strict=True):
            require(k * 2, s + 2, f"its input {x.shape} is too small for {bins} bins a side")
        padded = pad(x, [(s + 1) // 2 for s in spare], [s // 2 for s in spare], filling)
        cells = reshape(padded, [batch, channels, bins, kernel[0], counts[1], kernel[1]])
        levels.append(reduce(kind, cells, [3, 5], keep=False))
    return levels
