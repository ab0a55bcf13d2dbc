"""zhujiagang/caffe-tpp-net: a pyramid over the frames of a video, which lie along the rows."""

from ortops.converter.frontends.caffe.layers.pooling import Method, pyramid_levels
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    concat,
    flatten,
)

dtpp = caffe_layer.dialect("dtpp")


@dtpp("TPP")
def temporal_pyramid(x: Tensor, *, pyramid_height: Count, pool: Method = Method.MAX) -> Tensor:
    levels = pyramid_levels(x, pyramid_height, pool, rows_only=True)
    return concat([flatten(level) for level in levels], 1)
