"""HyeonwooNoh/caffe, of DeconvNet. SegNet took its BN from here."""

from enum import Enum

from ortops.converter.frontends.blocks import resampling
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

deconvnet = caffe_layer.dialect("deconvnet")

Method = Enum("Method", "MAX", start=0)


@deconvnet(
    "Unpooling", ignore="kernel_size kernel_h kernel_w stride stride_h stride_w pad pad_h pad_w"
)
def unpooling(
    layer: LayerContext,
    x: Tensor,
    mask: Tensor,
    *,
    unpool: Method = Method.MAX,
    unpool_size: Count | None = None,
    unpool_h: Count | None = None,
    unpool_w: Count | None = None,
) -> Tensor:
    height, width = unpool_size or unpool_h, unpool_size or unpool_w
    if not (height and width):
        raise ConversionError("it needs unpool_size, or unpool_h and unpool_w")
    layer.ties_size(x)
    return resampling.unpool(x, mask, height, width)
