"""The Python layers of Xerox's Deep Image Retrieval, as in figitaki/deep-retrieval."""

from ortops.converter.frontends.caffe.evidence import require_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    reduce,
)

deep_retrieval = caffe_layer.dialect("deep_retrieval")


@deep_retrieval("Python:NormalizeLayer")
def unit_rows(layer: LayerContext, x: Tensor) -> Tensor:
    require_module(layer, "custom_layers", deep_retrieval.name)
    return x / (op.Sqrt(reduce("Sum", x * x, [x.axis(1)])) + 1e-8)


@deep_retrieval("Python:AggregateLayer")
def sum_regions(layer: LayerContext, x: Tensor) -> Tensor:
    require_module(layer, "custom_layers", deep_retrieval.name)
    return reduce("Sum", x, [0])
