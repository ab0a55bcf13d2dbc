"""OpenVINO's Model Optimizer, which reads Open Model Zoo: Interp's zoom multiplies the size.

PSPNet's gives (size - 1) * zoom + 1. Only shapes that join one way and not the other tell.
"""

from dataclasses import dataclass

from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.forks.pspnet import Interp, interpolate, pspnet
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor


def _evidence(net: Definition) -> str | None:
    assert isinstance(net, CaffeDefinition)
    zooms = [r for r in net.layers if r.type == "Interp" and r.has("zoom_factor")]
    if not net.fits_only_as(zooms, model_optimizer["Interp"], pspnet["Interp"]):
        return None
    return "shapes that join only if zoom_factor multiplies the size"


model_optimizer = caffe_layer.dialect("model_optimizer", evidence=_evidence)


@dataclass(frozen=True)
class _Interp(Interp):
    def scaled(self, size: Dim) -> Dim:
        if self.zoom_factor and self.shrink_factor in (None, 1):
            return size * self.zoom_factor
        return super().scaled(size)


@model_optimizer("Interp", ignore="use_blob_size", when=never)
def zoom(layer: LayerContext, x: Tensor, like: Tensor | None = None, *, fields: _Interp) -> Tensor:
    return interpolate(layer, x, like, fields=fields)
