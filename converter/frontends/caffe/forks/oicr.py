"""ppengtang/caffe, of OICR, which learns a detector from the labels of whole pictures."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import reduce

oicr = caffe_layer.dialect("oicr")


@oicr("GlobalSumPooling")
def sum_of_regions(x: Tensor) -> Tensor:
    return reduce("Sum", x, [0])
