"""MhLiao/TextBoxes_plusplus: each detection ends in a quadrilateral, or in a rotated box.

Its fields show it, or else a net that predicts twelve values for each prior.
"""

from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.caffe.layers.priors import PriorFields, regular_priors
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, Coding, DetectionFields, Priors
from ortops.converter.frontends.caffe.widths import locations_fit
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, split
from ortops.errors import ConversionError


def _evidence(net: Definition) -> str | None:
    if found := field_in(net, "PriorBox DetectionOutput", "denser_prior_boxes", "use_polygon"):
        return found
    fits = locations_fit(net, PriorFields, lambda fields: 12 * len(fields.sizes()))
    return "it predicts twelve values for each prior" if fits else None


textboxes_plusplus = caffe_layer.dialect("textboxes_plusplus", evidence=_evidence)


@dataclass(frozen=True)
class _PriorFields(PriorFields):
    denser_prior_boxes: bool = False


@textboxes_plusplus("PriorBox")
def prior_box(feature: Tensor, image: Tensor, *, fields: _PriorFields) -> Tensor:
    rows = [fields.offset, 1] if fields.denser_prior_boxes else [fields.offset]
    offsets = np.array([[fields.offset, row] for row in rows])
    return regular_priors(feature, image, fields, fields.sizes(), offsets)


@dataclass(frozen=True)
class _DetectionFields(DetectionFields):
    use_polygon: bool = True


@textboxes_plusplus("DetectionOutput", ignore=DISPLAY)
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    picture: Tensor | None = None,
    *,
    fields: _DetectionFields,
) -> Tensor:
    """After the box come four (x, y), or else the two upper corners and a height."""
    priors = Priors.of(prior_boxes, fields)
    if fields.code_type is not Coding.CENTER_SIZE or priors.variances is None:
        raise ConversionError("TextBoxes++ decodes its shapes with CENTER_SIZE and variances only")
    low, high = split(priors.boxes, [2, 2], -1)
    unit = (high - low) * op.Gather(priors.variances, [0, 1], axis=-1)
    if fields.use_polygon:
        box, points = split(priors.offsets(locations, 12), [4, 8], -1)
        clockwise = op.Gather(priors.boxes, [0, 1, 2, 1, 2, 3, 0, 3], axis=-1)
        shape = [points * concat([unit] * 4, -1) + clockwise]
    else:
        box, points, growth = split(priors.offsets(locations, 9), [4, 4, 1], -1)
        growth = op.Exp(growth * op.Gather(priors.variances, [3], axis=-1))
        shape = [
            points * concat([unit] * 2, -1) + concat([(low + high) * 0.5] * 2, -1),
            growth * op.Gather(high - low, [1], axis=-1),
        ]
    boxes = concat([priors.decode(box), *shape], -1)
    return detect(layer, boxes, priors.scores(confidences), fields.suppression())
