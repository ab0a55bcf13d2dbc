"""peteanderson80/bottom-up-attention: an Embed that replaces a last axis of one."""

from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.layers.convolution import (
    embed,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    reshape,
)


def _evidence(net: Definition) -> str | None:
    assert isinstance(net, CaffeDefinition)
    tables = [record for record in net.layers if record.type == "Embed"]
    if not net.fits_only_as(tables, bottom_up_attention["Embed"], caffe_layer["Embed"]):
        return None
    return "shapes that join only if Embed adds no axis"


bottom_up_attention = caffe_layer.dialect("bottom_up_attention", evidence=_evidence)


@bottom_up_attention("Embed", ignore="weight_filler bias_filler", when=never)
def embed_in_place(
    layer: LayerContext, x: Tensor, *, num_output: Count, input_dim: Count, bias_term: bool = True
) -> Tensor:
    x = reshape(x, x.dims[:-1]) if x.sizes[-1:] == (1,) else x
    return embed(layer, x, num_output=num_output, input_dim=input_dim, bias_term=bias_term)
