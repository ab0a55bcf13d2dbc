"""facebookarchive/C3D, versions 1.0 and 1.1: layers over time, height and width."""

import functools
from dataclasses import dataclass

from ortops.converter.frontends.blocks.pooling import average_pool, max_pool
from ortops.converter.frontends.caffe.layers.convolution import (
    Geometry,
    convolution,
    deconvolution,
)
from ortops.converter.frontends.caffe.layers.pooling import Method
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

c3d = caffe_layer.dialect("c3d")


@dataclass(frozen=True)
class _Volume(Geometry):
    kernel_depth: Count | None = None
    temporal_stride: Count = 1
    temporal_pad: Amount = 0

    def window(self, axes: int) -> Window:
        if axes != 3 or self.kernel_depth is None:
            raise ConversionError("it needs a kernel_depth, and an input of five axes")
        plane = super().window(2)
        return Window(
            [self.kernel_depth, *plane.kernel],
            [self.temporal_stride, *plane.strides],
            [self.temporal_pad, *plane.before],
        )


# The fork never reads `group`, and `filter_group` only saves memory.
_volume_layer = functools.partial(
    c3d, params="convolution3d_param convolution_param", ignore="group filter_group"
)


@_volume_layer("Convolution3D")
def convolution_3d(layer: LayerContext, x: Tensor, *, fields: _Volume) -> list[Tensor]:
    return convolution(layer, x, fields=fields)


@_volume_layer("Deconvolution3D")
def deconvolution_3d(layer: LayerContext, x: Tensor, *, fields: _Volume) -> list[Tensor]:
    return deconvolution(layer, x, fields=fields)


@c3d("Pooling3D", params="pooling3d_param pooling_param")
def pooling_3d(
    x: Tensor,
    *,
    kernel_size: Count,
    kernel_depth: Count,
    pool: Method = Method.MAX,
    stride: Count = 1,
    temporal_stride: Count = 1,
    pad: Amount = 0,
) -> Tensor:
    if x.rank != 5 or pool is Method.STOCHASTIC or (pad and pool is Method.MAX):
        raise ConversionError("it takes an input of five axes, and AVE, or MAX without a pad")
    after = [temporal_stride - 1, *[pad + stride - 1] * 2]
    kernel, strides = [kernel_depth, kernel_size, kernel_size], [temporal_stride, stride, stride]
    window = Window(kernel, strides, [0, pad, pad], after)
    return (
        max_pool(x, window) if pool is Method.MAX else average_pool(x, window, count_padding=True)
    )


@c3d("VoxelSoftmax")
def voxel_softmax(x: Tensor) -> Tensor:
    return op.Softmax(x, axis=x.axis(1))
