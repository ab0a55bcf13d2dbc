"""ChaojianYu/Hierarchical-Bilinear-Pooling."""

import math
from dataclasses import dataclass
from typing import Literal

from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.caffe.layers.convolution import Sliding
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import nchw, pad, reduce
from ortops.errors import ConversionError

hierarchical_bilinear = caffe_layer.dialect("hierarchical_bilinear")


@dataclass(frozen=True, kw_only=True)
class _Fields(Sliding):
    pool: Literal["SUM"]
    global_pooling: bool = False


@hierarchical_bilinear("SumPooling")
def sum_pooling(x: Tensor, *, fields: _Fields) -> Tensor:
    nchw(x)
    if fields.global_pooling:
        return reduce("Sum", x, [2, 3])
    window = fields.window(2)
    if any(window.before):
        raise ConversionError("it takes no pad, as in its fork")
    whole = pad(x, [0, 0], [stride - 1 for stride in window.strides])  # the size rounds up
    return average_pool(whole, window) * float(math.prod(window.kernel))
