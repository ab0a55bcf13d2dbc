"""jolibrain/caffe, which DeepDetect runs. Its soft suppression is refused when switched on."""

from dataclasses import dataclass

from ortops.converter.frontends.caffe.layers import ssd
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    arange,
    cast,
    expand,
    unsqueeze,
)

deepdetect = caffe_layer.dialect("deepdetect")


def _counts_its_bottom(clues: Clues) -> str | None:
    found = clues.record.inputs and not clues.record.has("batch_size")
    return "a ContinuationIndicator without batch_size" if found else None


@deepdetect("ContinuationIndicator", when=_counts_its_bottom)
def continuation(x: Tensor, *, time_step: Count, axis: int = 0) -> Tensor:
    continues = cast(unsqueeze(arange(time_step), 1) > 0)
    return expand(continues, [time_step, x.dims[x.axis(axis)]])


@dataclass(frozen=True)
class _NmsFields(ssd.NmsFields):
    soft_nms: Unsupported = False
    theta: float = 0.5  # for soft_nms alone


@dataclass(frozen=True)
class _Fields(ssd.DetectionFields):
    nms_param: _NmsFields = _NmsFields()


def _has_soft_nms(clues: Clues) -> str | None:
    found = len(clues.record.inputs) == 3 and clues.record.has("soft_nms", "theta")
    return "the fields of soft_nms" if found else None


@deepdetect("DetectionOutput", ignore=ssd.DISPLAY, role="detections", when=_has_soft_nms)
def detection_output(
    layer: LayerContext, locations: Tensor, confidences: Tensor, priors: Tensor, *, fields: _Fields
) -> Tensor:
    return ssd.detection_output(layer, locations, confidences, priors, fields=fields)
