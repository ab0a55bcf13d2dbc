"""julimueller/tl_ssd, for traffic lights, as its GPU code runs; its CPU code lacks the states.

Its fields for the states show it. Its offsets have the names of OpenCV's, but give other priors,
so without the states the number of predicted boxes decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import best
from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.caffe.layers.priors import Prior, PriorFields, listed_priors
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, DetectionFields, Priors
from ortops.converter.frontends.caffe.widths import locations_fit
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, flatten, reduce, unsqueeze
from ortops.errors import ConversionError

tl_ssd = caffe_layer.dialect(
    "tl_ssd",
    evidence=lambda net: field_in(net, "DetectionOutput", "do_state_prediction", "num_states"),
)


@dataclass(frozen=True)
class _PriorFields(PriorFields):
    offset_w: Sequence[float] = ()
    offset_h: Sequence[float] = ()

    def cell(self) -> list[Prior]:
        """There are no squares, and max_size has no effect."""
        ratios = self.aspect_ratio
        if not (self.offset_w and self.offset_h and ratios) or np.isclose(ratios, 1).any():
            raise ConversionError("tl_ssd needs offset_w, offset_h and aspect ratios other than 1")
        sizes = [size for size in replace(self, max_size=()).sizes() if size[0] != size[1]]
        limits.check_parts(len(sizes) * len(self.offset_w) * len(self.offset_h), "priors in a cell")
        return [Prior(size, xy) for xy in product(self.offset_w, self.offset_h) for size in sizes]


def _width(clues: Clues) -> str | None:
    fits = clues.record.has("offset_w") and locations_fit(
        clues.definition, _PriorFields, lambda fields: 4 * len(fields.cell())
    )
    return "the number of predicted boxes" if fits else None


@tl_ssd("PriorBox", when=_width)
def prior_box(feature: Tensor, image: Tensor, *, fields: _PriorFields) -> Tensor:
    return listed_priors(feature, image, fields, fields.cell())


@dataclass(frozen=True)
class _DetectionFields(DetectionFields):
    do_state_prediction: bool = False
    num_states: Count = 6


@tl_ssd("DetectionOutput", ignore=DISPLAY)
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    states: Tensor | None = None,
    *,
    fields: _DetectionFields,
) -> Tensor:
    """Boxes suppress each other across classes. The states come between score and corners."""
    if not fields.share_location or (fields.do_state_prediction and states is None):
        raise ConversionError("tl_ssd needs share_location, and the states as a fourth bottom")
    priors, rule = Priors.of(prior_boxes, fields), fields.suppression()
    boxes, scores = priors.decode(priors.offsets(locations)), priors.scores(confidences)
    labels = [label for label in range(fields.num_classes) if label != rule.background]
    if rule.top_k and len(labels) > 1:  # top_k counts a box once for each class
        ranked, _ = best(flatten(op.Gather(scores, labels, axis=2)), LOWEST, rule.top_k)
        scores = op.Where(scores < unsqueeze(reduce("Min", ranked, [1]), 2), LOWEST, scores)
    rule = replace(rule, across_classes=True)
    if states is None or not fields.do_state_prediction:
        return detect(layer, boxes, scores, rule)
    rows = detect(layer, concat([boxes, priors.each(states, fields.num_states)], 2), scores, rule)
    return op.Gather(rows, [0, 1, 2, *range(7, 7 + fields.num_states), 3, 4, 5, 6], axis=3)
