"""Pooling with Caffe's rounding."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from ortops.converter.frontends.blocks.pooling import LOWEST, average_pool, fitted, max_pool
from ortops.converter.frontends.caffe.layers.convolution import per_axis
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    cast,
    concat,
    flatten,
    nchw,
    pad,
    reduce,
    reshape,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

Method = Enum("Method", "MAX AVE STOCHASTIC", start=0)
Rounding = Enum("Rounding", "CEIL FLOOR", start=0)


@caffe_layer("Pooling")
def pooling(
    layer: LayerContext,
    x: Tensor,
    *,
    pool: Method = Method.MAX,
    kernel_size: Sequence[Count] = (),
    kernel_h: Count | None = None,
    kernel_w: Count | None = None,
    stride: Sequence[Count] = (),
    stride_h: Count | None = None,
    stride_w: Count | None = None,
    pad: Sequence[Amount] = (),
    pad_h: Amount | None = None,
    pad_w: Amount | None = None,
    global_pooling: bool = False,
    round_mode: Rounding = Rounding.CEIL,
    ceil_mode: bool = True,
) -> Tensor | list[Tensor]:
    if x.rank in (2, 3):  # Caffe fills a short shape up with ones
        x = unsqueeze(x, *range(x.rank, 4))
    _, _, height, width = nchw(x)
    with_mask = layer.top_count == 2 and pool is Method.MAX
    if global_pooling and pool is not Method.STOCHASTIC and not with_mask:
        return op.GlobalMaxPool(x) if pool is Method.MAX else op.GlobalAveragePool(x)
    if global_pooling:
        kernel_size = [x.fixed(2), x.fixed(3)]
    kernel = per_axis("kernel_size", 2, kernel_size, kernel_h, kernel_w, None)
    strides = per_axis("stride", 2, stride, stride_h, stride_w, 1)
    before = per_axis("pad", 2, pad, pad_h, pad_w, 0)
    if any(p >= k for p, k in zip(before, kernel, strict=True)):
        raise ConversionError(f"its pad {before} must be smaller than its kernel {kernel}")
    after = before
    if ceil_mode and round_mode is Rounding.CEIL:
        after = [p + s - 1 for p, s in zip(before, strides, strict=True)]
        # With padding Caffe drops a last window that misses the input. Without, it keeps one,
        # which only a plain maximum can express.
        whole = Window(kernel, strides, before, after)
        if any(before) or with_mask or (pool is not Method.MAX and None in x.sizes[2:]):
            after = [min(end, k - 1) for end, k in zip(after, kernel, strict=True)]
        if not (any(before) or with_mask):
            _require_same_windows(x, whole, replace(whole, after=after))
    window = Window(kernel, strides, before, after)
    if with_mask:
        values, places = op.several(2, "MaxPool", x, **fitted(window, x).attributes)
        return [values, cast(op.Mod(places, height * width))]
    if pool is Method.STOCHASTIC:  # at test time, each value weighs as much as itself
        return average_pool(x * x, window) / (average_pool(x, window) + 1e-37)
    return (
        max_pool(x, window) if pool is Method.MAX else average_pool(x, window, count_padding=True)
    )


def _require_same_windows(x: Tensor, whole: Window, clipped: Window) -> None:
    for axis in range(x.rank - 2) if whole != clipped else ():
        kept, wanted = (window.positions(axis, x.dims[2 + axis]) for window in (clipped, whole))
        require(kept, wanted, "a window lies wholly outside the input and would average to NaN")


@caffe_layer("SPP")
def spatial_pyramid(x: Tensor, *, pyramid_height: Count, pool: Method = Method.MAX) -> Tensor:
    batch, channels, *sizes = nchw(x)
    if pool is Method.STOCHASTIC or pyramid_height > 16:
        raise ConversionError("it takes MAX or AVE, and up to 16 levels")
    kind, filling = ("Max", LOWEST) if pool is Method.MAX else ("Mean", 0.0)
    levels = []
    for bins in (2**level for level in range(pyramid_height)):
        kernel = [(size + bins - 1) // bins for size in sizes]
        spare = [k * bins - size for k, size in zip(kernel, sizes, strict=True)]
        for k, s in zip(kernel, spare, strict=True):
            require(k * 2, s + 2, f"its input {x.shape} is too small for {bins} bins a side")
        padded = pad(x, [(s + 1) // 2 for s in spare], [s // 2 for s in spare], filling)
        cells = reshape(padded, [batch, channels, bins, kernel[0], bins, kernel[1]])
        levels.append(reduce(kind, cells, [3, 5], keep=False))
    return levels[0] if pyramid_height == 1 else concat([flatten(level) for level in levels], 1)
