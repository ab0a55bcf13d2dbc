"""naibaf7/caffe, which is also BVLC's OpenCL branch: U-Nets and strided kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from ortops.converter.frontends.blocks.pooling import max_pool
from ortops.converter.frontends.caffe.layers.convolution import per_axis
from ortops.converter.frontends.caffe.layers.pooling import Method, PoolFields, pooling
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, expand, narrow
from ortops.errors import ConversionError

greentea = caffe_layer.dialect("greentea")

Merge = Enum("Merge", "STACK ADD", start=0)


@greentea("MergeCrop", ignore="backward")
def merge_crop(
    x: Tensor, larger: Tensor, *, operation: Merge = Merge.STACK, forward: Sequence[bool] = ()
) -> Tensor:
    if x.rank != larger.rank or x.fixed(1) != larger.fixed(1):  # the fork would shuffle them
        raise ConversionError(f"{x.shape} and {larger.shape} need the same axes and channels")
    for axis in range(2, x.rank):
        larger = narrow(larger, axis, (larger.dims[axis] - x.dims[axis]) // 2, x.dims[axis])
    passes = [*forward, True, True]
    parts = [y if on else expand(0.0, x.dims) for y, on in zip((x, larger), passes, strict=False)]
    return concat(parts, 1) if operation is Merge.STACK else op.Add(*parts)


@dataclass(frozen=True)
class _PoolFields(PoolFields):
    dilation: Sequence[Count] = ()


@greentea("Pooling")
def dilated_pooling(
    layer: LayerContext, x: Tensor, *, fields: _PoolFields
) -> Tensor | list[Tensor]:
    if max(fields.dilation, default=1) == 1:
        return pooling(layer, x, fields=fields)
    window = fields.window(x.rank - 2)
    if fields.pool is not Method.MAX or any(window.pads) or x.rank > 5:
        raise ConversionError("with a dilation it takes MAX, no pad, and up to three axes")
    dilations = per_axis("dilation", x.rank - 2, fields.dilation, None, None, 1)
    overhang = [stride - 1 for stride in window.strides]
    return max_pool(x, replace(window, after=overhang, dilations=dilations))
