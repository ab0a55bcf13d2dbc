"""SSD's priors, and the decoding of boxes against them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ortops import kernels
from ortops.converter import limits
from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Operand, Tensor, current, op
from ortops.converter.graph.shapes import (
    concat,
    narrow,
    nchw,
    product,
    reshape,
    split,
    unsqueeze,
)
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

Coding = Enum("Coding", "CORNER CENTER_SIZE CORNER_SIZE")


@caffe_layer("PriorBox")
def prior_box(
    feature: Tensor,
    image: Tensor,
    *,
    min_size: Sequence[float] = (),
    max_size: Sequence[float] = (),
    aspect_ratio: Sequence[float] = (),
    flip: bool = True,
    clip: bool = False,
    variance: Sequence[float] = (0.1,),
    img_size: Amount = 0,
    img_h: Amount = 0,
    img_w: Amount = 0,
    step: float = 0.0,
    step_h: float = 0.0,
    step_w: float = 0.0,
    offset: float = 0.5,
    width: Sequence[float] = (),
    height: Sequence[float] = (),
    offset_w: Sequence[float] = (),
    offset_h: Sequence[float] = (),
) -> Tensor:
    if bool(img_h) != bool(img_w) or bool(step_h) != bool(step_w):
        raise ConversionError("img_h needs img_w beside it, and step_h needs step_w")
    sides = len(min_size) * (len(aspect_ratio) + 1) + len(width)
    limits.check_parts(sides * max(len(offset_w), 1), "priors in a cell")
    steps = [step_h or step, step_w or step]
    # One cell through the kernel refuses whatever it would refuse in a session.
    cell = kernels.prior_box(
        (1, 1),
        (1, 1),
        min_size,
        max_size,
        aspect_ratio,
        flip=flip,
        variance=variance,
        step=(steps[0], steps[1]),
        offset=offset,
        width=width,
        height=height,
        offset_w=offset_w,
        offset_h=offset_h,
        backend="numpy",
    )
    sizes = (
        (width, height) if width else kernels.prior_sizes(min_size, max_size, aspect_ratio, flip)
    )
    grid, canvas = nchw(feature)[2:], nchw(image)[2:]
    canvas = (img_h or img_size or canvas[0], img_w or img_size or canvas[1])
    count = product([*grid, cell.shape[2]])
    if isinstance(count, int):
        current().reserve(2, count)
    lists = [*sizes, offset_w or [offset], offset_h or [offset], steps, np.resize(variance, 4)]
    inputs: list[Operand] = [grid, canvas, *(np.asarray(values, np.float32) for values in lists)]
    return custom.python_node("PriorBox", inputs, {"clip": int(clip)}, [[1, 2, count]])[0]


def _decode(offsets: Tensor, priors: Tensor, coding: Coding) -> Tensor:
    if coding is Coding.CORNER:
        return priors + offsets
    low, high = split(priors, [2, 2], -1)
    size = high - low
    if coding is Coding.CORNER_SIZE:
        return priors + offsets * concat([size, size], -1)
    shift, growth = split(offsets, [2, 2], -1)
    return corners(shift * size + (low + high) * 0.5, op.Exp(growth) * size)


@dataclass(frozen=True)
class NmsParam:
    nms_threshold: float = 0.3
    top_k: int = -1
    eta: float = 1.0


_DEFAULT_NMS = NmsParam()


@caffe_layer(
    "DetectionOutput",
    role="detections",
    ignore="save_output_param visualize visualize_threshold save_file",
)
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    priors: Tensor,
    fourth: Tensor | None = None,
    anchor_locations: Tensor | None = None,
    *,
    num_classes: Count,
    share_location: bool = True,
    background_label_id: int = 0,
    nms_param: NmsParam = _DEFAULT_NMS,
    code_type: Coding = Coding.CORNER,
    variance_encoded_in_target: bool = False,
    keep_top_k: int = -1,
    confidence_threshold: float = LOWEST,
    objectness_score: float = 0.01,
    clip: bool = False,
) -> Tensor:
    """With five bottoms it is RefineDet's. A fourth alone is the picture, given for display."""
    if not 0 < nms_param.eta <= 1 or nms_param.nms_threshold < 0:
        raise ConversionError("eta must lie in (0, 1], and nms_threshold must not be negative")
    if 0 in (nms_param.top_k, keep_top_k):
        raise ConversionError("a top_k or keep_top_k of 0 keeps nothing; use -1 for no limit")
    current().reserve(num_classes)
    batch, count = locations.dims[0], product(priors.dims[2:]) // 4

    def per_prior(x: Tensor, *fields: int) -> Tensor:
        given, needed = product(x.dims[1:]), count * math.prod(fields)
        if isinstance(given, int) and isinstance(needed, int) and given != needed:
            raise ConversionError(
                f"its {count} priors need {needed} values from a bottom that has {given}; "
                "check num_classes and the PriorBox layers"
            )
        return reshape(x, [batch, count, *fields])

    pair = reshape(narrow(priors, 0, 0, 1), [priors.fixed(1), count, 4])  # corners, variances

    def decoded(x: Tensor, boxes: Tensor, *sets: int) -> Tensor:
        offsets = per_prior(x, *sets, 4)
        if not variance_encoded_in_target:
            offsets = offsets * unsqueeze(narrow(pair, 0, 1, 1), *[2] * len(sets))
        return _decode(offsets, unsqueeze(boxes, *[2] * len(sets)), code_type)

    boxes, scores = narrow(pair, 0, 0, 1), per_prior(confidences, num_classes)
    if fourth is not None and anchor_locations is not None:
        objectness = narrow(per_prior(fourth, 2), 2, 1, 1)
        background = np.arange(num_classes) == 0
        scores = op.Where(objectness < objectness_score, background.astype(np.float32), scores)
        boxes = decoded(anchor_locations, boxes)
    boxes = decoded(locations, boxes, *([] if share_location else [num_classes]))
    if clip:  # OpenCV's field, which its own face detector sets
        boxes = op.Clip(boxes, 0.0, 1.0)
    rule = Suppression(
        nms_param.nms_threshold,
        nms_param.eta,
        score_threshold=confidence_threshold,
        top_k=nms_param.top_k if nms_param.top_k > 0 else None,
        keep_top_k=keep_top_k if keep_top_k > 0 else None,
        background=background_label_id if 0 <= background_label_id < num_classes else None,
    )
    return detect(layer, boxes, scores, rule)
