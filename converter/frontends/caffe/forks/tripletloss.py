"""luhaofang/tripletloss, which trains face embeddings."""

from ortops.converter.frontends.caffe.evidence import require_module
from ortops.converter.frontends.caffe.layers.normalization import unit_samples
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import reshape

tripletloss = caffe_layer.dialect("tripletloss")


@tripletloss("Python:Norm2Layer")
def unit_rows(layer: LayerContext, x: Tensor) -> Tensor:
    require_module(layer, "norm2layer", tripletloss.name)
    return reshape(unit_samples(x, 1e-30), x.dims[:2])
