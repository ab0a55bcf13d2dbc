"""zlmzju/caffe, of the part-aligned nets for re-identification."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    reduce,
    unsqueeze,
)

part_reid = caffe_layer.dialect("part_reid")


@part_reid("L2Norm")
def unit_samples(x: Tensor) -> Tensor:
    x = unsqueeze(x, *range(x.rank, 4))
    return x / op.Sqrt(op.Max(reduce("Sum", x * x, range(1, x.rank)), 1e-12))
