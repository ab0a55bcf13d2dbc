"""SSD's decoding of boxes against priors, in steps that its forks reuse."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, current, op
from ortops.converter.graph.shapes import concat, narrow, product, reshape, split, unsqueeze
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

Coding = Enum("Coding", "CORNER CENTER_SIZE CORNER_SIZE")
# These fields save or show the results.
DISPLAY = "save_output_param visualize visualize_threshold save_file"


@dataclass(frozen=True)
class NmsFields:
    nms_threshold: float = 0.3
    top_k: int = -1
    eta: float = 1.0


@dataclass(frozen=True)
class DetectionFields:
    num_classes: Count
    share_location: bool = True
    background_label_id: int = 0
    nms_param: NmsFields = NmsFields()
    code_type: Coding = Coding.CORNER
    variance_encoded_in_target: bool = False
    keep_top_k: int = -1
    confidence_threshold: float = LOWEST

    def suppression(self) -> Suppression:
        nms, background = self.nms_param, self.background_label_id
        if not 0 < nms.eta <= 1 or nms.nms_threshold < 0:
            raise ConversionError("eta must lie in (0, 1], and nms_threshold must not be negative")
        if 0 in (nms.top_k, self.keep_top_k):
            raise ConversionError("a top_k or keep_top_k of 0 keeps nothing; use -1 for no limit")
        current().reserve(self.num_classes)
        return Suppression(
            nms.nms_threshold,
            nms.eta,
            score_threshold=self.confidence_threshold,
            top_k=nms.top_k if nms.top_k > 0 else None,
            keep_top_k=self.keep_top_k if self.keep_top_k > 0 else None,
            background=background if 0 <= background < self.num_classes else None,
        )


class Priors(NamedTuple):
    """Corners and variances that broadcast over the locations: [N, priors, (classes,) 4]."""

    boxes: Tensor
    variances: Tensor | None
    total: Dim
    fields: DetectionFields

    @classmethod
    def of(cls, blob: Tensor, fields: DetectionFields, columns: int = 4) -> "Priors":
        """Read PriorBox's top. The corners are the last four of a prior's `columns`."""
        has_variances = not fields.variance_encoded_in_target
        if blob.rank < 3 or blob.fixed(1) <= has_variances:
            raise ConversionError(f"its priors must be [1, 2, 4 * priors], not {blob.shape}")
        total = product(blob.dims[2:]) // columns
        pair = reshape(narrow(blob, 0, 0, 1), [blob.fixed(1), total, columns])
        pair = narrow(pair, 2, columns - 4, 4)
        pair = pair if fields.share_location else unsqueeze(pair, 2)
        variances = narrow(pair, 0, 1, 1) if has_variances else None
        return cls(narrow(pair, 0, 0, 1), variances, total, fields)

    def each(self, x: Tensor, *values: int) -> Tensor:
        """View a bottom as [N, priors, *values]."""
        given, needed = product(x.dims[1:]), self.total * math.prod(values)
        if isinstance(given, int) and isinstance(needed, int) and given != needed:
            raise ConversionError(
                f"its {self.total} priors need {needed} values from a bottom that has {given}; "
                "check num_classes and the PriorBox layers"
            )
        return reshape(x, [x.dims[0], self.total, *values])

    def scores(self, confidences: Tensor) -> Tensor:
        return self.each(confidences, self.fields.num_classes)

    def offsets(self, locations: Tensor, values: int = 4) -> Tensor:
        sets = [] if self.fields.share_location else [self.fields.num_classes]
        return self.each(locations, *sets, values)

    def decode(self, offsets: Tensor) -> Tensor:
        if self.variances is not None:
            offsets = offsets * self.variances
        if self.fields.code_type is Coding.CORNER:
            return self.boxes + offsets
        low, high = split(self.boxes, [2, 2], -1)
        size = high - low
        if self.fields.code_type is Coding.CORNER_SIZE:
            return self.boxes + offsets * concat([size, size], -1)
        shift, growth = split(offsets, [2, 2], -1)
        return corners(shift * size + (low + high) * 0.5, op.Exp(growth) * size)


@caffe_layer("DetectionOutput", ignore=DISPLAY, role="detections")
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    picture: Tensor | None = None,  # for display alone
    *,
    fields: DetectionFields,
) -> Tensor:
    priors = Priors.of(prior_boxes, fields)
    boxes = priors.decode(priors.offsets(locations))
    return detect(layer, boxes, priors.scores(confidences), fields.suppression())
