"""sfzhang15/RefineDet: a first stage rules priors out, and moves the rest.

A fourth bottom that is no picture shows it, as do a fifth and the field objectness_score.
"""

from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, DetectionFields, Priors
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import narrow, unsqueeze

refinedet = caffe_layer.dialect("refinedet")


def _evidence(clues: Clues) -> str | None:
    record, net = clues.record, clues.definition
    if record.has("objectness_score") or len(record.inputs) == 5:
        return "five bottoms" if len(record.inputs) == 5 else "the field objectness_score"
    if len(record.inputs) != 4 or record.has("do_state_prediction"):
        return None
    fourth = record.inputs[3]
    is_flat = (
        fourth.producer.type in ("Flatten", "Softmax", "Reshape") if fourth.producer else False
    )
    is_flat |= len(net.inputs.get(fourth) or ()) in (2, 3)
    return "a fourth bottom that is no picture" if is_flat else None


@dataclass(frozen=True)
class _Fields(DetectionFields):
    objectness_score: float = 0.01


@refinedet("DetectionOutput", ignore=DISPLAY, role="detections", when=_evidence)
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    objectness: Tensor | None = None,
    prior_locations: Tensor | None = None,
    *,
    fields: _Fields,
) -> Tensor:
    priors, rule = Priors.of(prior_boxes, fields), fields.suppression()
    scores = priors.scores(confidences)
    if objectness is not None:
        is_empty = narrow(priors.each(objectness, 2), 2, 1, 1) < fields.objectness_score
        scores = op.Where(is_empty, np.float32(np.arange(fields.num_classes) == 0), scores)
    if prior_locations is not None:
        moves = priors.each(prior_locations, 4)
        moves = moves if fields.share_location else unsqueeze(moves, 2)
        priors = priors._replace(boxes=priors.decode(moves))
    return detect(layer, priors.decode(priors.offsets(locations)), scores, rule)
