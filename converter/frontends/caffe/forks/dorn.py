"""hufu6371/DORN, which estimates depth."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import cast, narrow, reduce

dorn = caffe_layer.dialect("dorn")


@dorn("Python:OrdinalDecodeLayer")
def count_steps(x: Tensor) -> Tensor:
    """Count the pairs of channels in which the second wins."""
    first, second = (narrow(x, 1, start, x.fixed(1) // 2, 2) for start in (0, 1))
    return reduce("Sum", cast(second > first), [1])
