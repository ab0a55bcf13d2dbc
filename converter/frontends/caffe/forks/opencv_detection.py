"""The detection layers and fields of OpenCV 4's Caffe reader.

Its fields show them. Its Proposal has no field of its own, but is meant in a net that ends in
`normalized_bbox: false`, as OpenCV's Faster R-CNN and R-FCN do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ortops.converter.frontends.blocks import proposals, regions, yolo
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, suppress, take
from ortops.converter.frontends.blocks.tables import padded
from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.caffe.forks.opencv import opencv
from ortops.converter.frontends.caffe.forks.pvanet import ProposalFields
from ortops.converter.frontends.caffe.layers.priors import PriorFields, paired, regular_priors
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, Coding, DetectionFields, Priors
from ortops.converter.frontends.caffe.widths import locations_fit
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    product,
    reshape,
    split,
    transpose,
)
from ortops.errors import ConversionError


@dataclass(frozen=True)
class _PriorFields(PriorFields):
    width: Sequence[float] = ()
    height: Sequence[float] = ()
    offset_w: Sequence[float] = ()
    offset_h: Sequence[float] = ()

    def sizes(self) -> Array:
        if not (self.width or self.height):
            return super().sizes()
        if self.min_size or self.max_size or self.aspect_ratio:
            raise ConversionError("width and height rule out min_size, max_size and aspect_ratio")
        return paired(self.width, self.height, "width and height")

    def per_cell(self) -> int:
        return 4 * len(self.sizes()) * max(len(self.offset_w), 1)


def _own_offsets(clues: Clues) -> str | None:
    """tl_ssd has offsets of the same names, and makes another number of priors with them."""
    if clues.record.has("width", "height"):
        return "the fields width and height"
    if not clues.record.has("offset_w", "offset_h"):
        return None
    fits = locations_fit(clues.definition, _PriorFields, _PriorFields.per_cell)
    return None if fits is False else "the fields offset_w and offset_h"


@opencv("PriorBox", when=_own_offsets)
def prior_box(feature: Tensor, image: Tensor, *, fields: _PriorFields) -> Tensor:
    offsets = None
    if fields.offset_w or fields.offset_h:
        offsets = paired(fields.offset_w, fields.offset_h, "offset_w and offset_h")
    return regular_priors(feature, image, fields, fields.sizes(), offsets)


@dataclass(frozen=True)
class _DetectionFields(DetectionFields):
    confidence_threshold: float = 0.0
    normalized_bbox: bool = True
    clip: bool = False
    loc_pred_transposed: Amount = 0  # OpenCV reads it as a number, and takes "true" for 0


@opencv("DetectionOutput", ignore=f"{DISPLAY} group_by_classes", role="detections")
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    picture: Tensor | None = None,
    *,
    fields: _DetectionFields,
) -> Tensor:
    """The rows are in Caffe's order, which is that of group_by_classes."""
    priors, in_pixels = Priors.of(prior_boxes, fields), not fields.normalized_bbox
    offsets = priors.offsets(locations)
    if fields.loc_pred_transposed:
        offsets = op.Gather(offsets, [1, 0, 3, 2], axis=-1)
    if in_pixels and fields.code_type is Coding.CENTER_SIZE:
        priors = priors._replace(boxes=priors.boxes + np.array([0, 0, 1, 1]))
    boxes = priors.decode(offsets)
    if fields.clip and not in_pixels:
        boxes = op.Clip(boxes, 0.0, 1.0)
    elif fields.clip:
        if picture is None:
            raise ConversionError("to clip boxes in pixels it needs the picture as a fourth bottom")
        boxes = proposals.clip_to_image(boxes, cast(nchw(picture)[2:]))
    rule = replace(fields.suppression(), inclusive=in_pixels)
    return detect(layer, boxes, priors.scores(confidences), rule)


@opencv(
    "Proposal", when=lambda clues: field_in(clues.definition, "DetectionOutput", "normalized_bbox")
)
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    fields: ProposalFields,
) -> list[Tensor]:
    """It ignores min_size, and always gives post_nms_topn rows: zeros after the last region."""
    found = fields.decode(layer, scores, deltas).clipped(op.Floor(image_info))
    found = fields.select(found.without(~(found.scores > 0)))
    rows = padded(found.table(), found.scores > LOWEST, max(fields.post_nms_topn, 1))
    return proposals.regions_and_scores(layer, flatten(rows, 0, 2))


@opencv("CropAndResize")
def crop_and_resize(x: Tensor, detections: Tensor, *, width: Count, height: Count) -> Tensor:
    """Sample the first picture from corner to corner of each detection's box."""
    if min(width, height) < 2:
        raise ConversionError("width and height must be at least 2")
    rows = reshape(detections, [product(detections.dims) // 7, 7])
    spans = cast([size - 1 for size in nchw(x)[:1:-1] * 2])
    left, top, right, bottom = split(narrow(rows, 1, 3, 4) * spans, [1] * 4, 1)
    ys = regions.steps(top, bottom - top, height - 1, height)
    xs = regions.steps(left, right - left, width - 1, width)
    return regions.bilinear(x, expand(0.0, left.dims), ys, xs)


@opencv("Region", ignore="classfix")  # only -1 has an effect, and OpenCV reads no sign here
def region(
    layer: LayerContext,
    x: Tensor,
    picture: Tensor | None = None,
    *,
    classes: Count,
    anchors: Count = 5,
    coords: Count = 4,
    thresh: float = 0.2,
    nms_threshold: float = 0.4,
    softmax: bool = False,
    logistic: bool = False,
    scale_x_y: float = 1.0,
    new_coords: bool = False,
    softmax_tree: Unsupported = False,
) -> Tensor:
    """Decode an NHWC map with the anchors in its blob. Scores that do not count become zero."""
    if coords != 4 or not (softmax or logistic):
        raise ConversionError("it needs four coords, and softmax or logistic")
    sizes = layer.weights(*(layer.stored_shapes or [(2 * anchors,)])[0]).ravel().tolist()
    x = transpose(x, 0, 3, 1, 2)
    table = yolo.decode(
        x,
        yolo.pick_anchors(sizes, range(anchors)),
        nchw(x if picture is None else picture)[2:],
        classes,
        op.Softmax if softmax else op.Sigmoid,
        scale_x_y,
        new_coords,
    )
    centre, size, objectness, scores = split(table, [2, 2, 1, classes], 2)
    scores = op.Where(scores > thresh, scores, 0.0)
    if nms_threshold > 0:
        scores = _without_suppressed(corners(centre, size), scores, thresh, Overlap(nms_threshold))
    table = concat([centre, size, objectness, scores], 2)
    return flatten(table, 0, 2) if table.sizes[0] == 1 else table


def _without_suppressed(boxes: Tensor, scores: Tensor, least: float, overlap: Overlap) -> Tensor:
    batch, count, classes = scores.dims
    ranked, indices = best(flatten(transpose(scores, 0, 2, 1), 0, 2), least)
    candidates = take(boxes, reshape(indices, [batch, classes, ranked.dims[1]]))
    kept = suppress(flatten(candidates, 0, 2), ranked > least, overlap)
    blank = expand(0.0, [batch * classes, count])
    scores = op.ScatterElements(blank, indices, op.Where(kept, ranked, 0.0), axis=1)
    return transpose(reshape(scores, [batch, classes, count]), 0, 2, 1)
