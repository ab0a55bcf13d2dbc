"""MhLiao/TextBoxes: each prior is repeated half a cell lower.

No field shows it. Its net predicts twice as many boxes as SSD would. It forked from an early SSD,
which clips its detections and by default its priors, and keeps the fraction of a size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.caffe.layers import ssd
from ortops.converter.frontends.caffe.layers.priors import Grid, PriorFields, regular_priors
from ortops.converter.frontends.caffe.widths import locations_fit
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor
from ortops.errors import ConversionError


@dataclass(frozen=True)
class _Fields:
    min_size: float
    max_size: float | None = None
    aspect_ratio: Sequence[float] = ()
    flip: bool = True
    clip: bool = True
    variance: Sequence[float] = (0.1,)

    def sizes(self) -> Array:
        sizes = PriorFields(min_size=[1], aspect_ratio=self.aspect_ratio, flip=self.flip).sizes()
        if self.max_size is None:
            return sizes * self.min_size
        if not 0 < self.min_size < self.max_size:
            raise ConversionError("max_size must be greater than min_size, and that positive")
        return np.insert(sizes * self.min_size, 1, np.sqrt(self.min_size * self.max_size), axis=0)


def _evidence(net: Definition) -> str | None:
    fits = locations_fit(net, _Fields, lambda fields: 8 * len(fields.sizes()))
    return "it predicts two boxes for each prior" if fits else None


textboxes = caffe_layer.dialect("textboxes", evidence=_evidence)


@textboxes("PriorBox")
def prior_box(feature: Tensor, image: Tensor, *, fields: _Fields) -> Tensor:
    grid, offsets = Grid(fields.clip, fields.variance), np.array([[0.5, 0.5], [0.5, 1]])
    return regular_priors(feature, image, grid, fields.sizes(), offsets)


@textboxes("DetectionOutput", ignore=ssd.DISPLAY, role="detections")
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    picture: Tensor | None = None,
    *,
    fields: ssd.DetectionFields,
) -> Tensor:
    priors, rule = ssd.Priors.of(prior_boxes, fields), replace(fields.suppression(), clips=True)
    return detect(layer, priors.decode(priors.offsets(locations)), priors.scores(confidences), rule)
