"""Sections that pool, resample or rearrange a map."""

from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.convolution import convolve, per_group
from ortops.converter.frontends.blocks.pooling import average_pool, max_pool
from ortops.converter.frontends.blocks.resampling import repeat_pixels
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.layers.activations import as_map
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    maximum,
    narrow,
    nchw,
    reduce,
    reshape,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


def strides_of(stride: int, stride_y: int, stride_x: int) -> list[int]:
    return [stride_y if stride_y > 0 else stride, stride_x if stride_x > 0 else stride]


def blur(x: Tensor, antialiasing: int, strides: Sequence[int]) -> Tensor:
    """Take the real stride after a layer that ran at stride 1."""
    taps = np.array([1, 1] if antialiasing == 2 else [1, 2, 1], np.float32)
    current().reserve(x.fixed(1), 9)
    kernel = np.tile(np.outer(taps, taps) / taps.sum() ** 2, (x.fixed(1), 1, 1, 1))
    window = Window([len(taps)] * 2, strides, [len(taps) - 2] * 2)
    return convolve(x, kernel, None, window, groups=x.fixed(1))


def pool_window(size: int, strides: Sequence[int], padding: int | None) -> Window:
    total = size - 1 if padding is None else padding
    return Window([size, size], strides, [total // 2] * 2, [total - total // 2] * 2)


@darknet_layer("maxpool", "max")
def maxpool(
    x: Tensor,
    *,
    stride: Count = 1,
    stride_x: Amount = 0,
    stride_y: Amount = 0,
    size: Count | None = None,
    padding: Amount | None = None,
    maxpool_depth: bool = False,
    out_channels: Count = 1,
    antialiasing: Amount = 0,
    maxpool_zero_nonmax: Unsupported = False,
) -> Tensor:
    batch, _, height, width = nchw(x := as_map(x))
    strides = strides_of(stride, stride_y, stride_x)
    if maxpool_depth:
        runs = [batch, per_group(x.fixed(1), out_channels), out_channels, height, width]
        x = reduce("Max", reshape(x, runs), [1], keep=False)
    else:
        x = max_pool(x, pool_window(size or stride, [1, 1] if antialiasing else strides, padding))
    return blur(x, antialiasing, strides) if antialiasing else x


@darknet_layer("local_avgpool", "local_avg")
def local_avgpool(
    x: Tensor,
    *,
    stride: Count = 1,
    stride_x: Amount = 0,
    stride_y: Amount = 0,
    size: Count | None = None,
    padding: Amount | None = None,
) -> Tensor:
    window = pool_window(size or stride, strides_of(stride, stride_y, stride_x), padding)
    return average_pool(as_map(x), window)


@darknet_layer("avgpool", "avg")
def avgpool(x: Tensor) -> Tensor:
    return op.GlobalAveragePool(as_map(x))


@darknet_layer("upsample")
def upsample(x: Tensor, *, stride: int = 2, scale: float = 1.0) -> Tensor:
    if stride == 0:
        raise ConversionError("stride must not be 0")
    if stride > 0:
        return repeat_pixels(as_map(x), stride, stride) * scale
    for size in nchw(x := as_map(x))[2:]:
        problem = f"the height and width of {x.shape} must be multiples of {-stride}"
        require(size // -stride * -stride, size, problem)
    block = [-stride] * 2
    return average_pool(x, Window(block, block)) * (scale * stride**2)


@darknet_layer("reorg", "reorg_old")
def reorg(x: Tensor, *, stride: Count = 1, reverse: bool = False) -> Tensor:
    return custom.reorg(as_map(x), stride, reverse)


@darknet_layer("reorg3d")
def reorg3d(x: Tensor, *, stride: Count = 1, reverse: bool = False) -> Tensor:
    batch, channels, height, width = nchw(x := as_map(x))
    if not reverse:
        custom.blocked_dims(x, stride)
        return op.SpaceToDepth(x, blocksize=stride)
    custom.check_depth(x, stride**2)
    dims = [batch, channels // stride**2, height * stride, width * stride]
    return reshape(op.DepthToSpace(reshape(x, dims), blocksize=stride, mode="DCR"), dims)


@darknet_layer("crop", ignore="flip angle saturation exposure shift")
def crop(
    layer: LayerContext,
    x: Tensor,
    *,
    crop_height: Count = 1,
    crop_width: Count = 1,
    noadjust: bool = False,
) -> Tensor:
    layer.ties_size(x := as_map(x))
    for axis, length in ((2, crop_height), (3, crop_width)):
        x = narrow(x, axis, maximum(x.dims[axis] - length, 0) // 2, length)
    return x if noadjust else x * 2 - 1
