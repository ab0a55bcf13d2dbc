"""hizhangp/triplet, which trains face embeddings."""

from ortops.converter.frontends.caffe.evidence import require_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import reduce
from ortops.errors import ConversionError

triplet = caffe_layer.dialect("triplet")


@triplet("Python:L2NormLayer")
def unit_rows(layer: LayerContext, x: Tensor) -> Tensor:
    """A row of zeros stays as it is."""
    require_module(layer, "l2norm_layer", triplet.name)
    if x.rank != 2:
        raise ConversionError(f"it takes rows, not {x.shape}")
    norm = op.Sqrt(reduce("Sum", x * x, [1]))
    return x / op.Where(norm > 0, norm, 1.0)
