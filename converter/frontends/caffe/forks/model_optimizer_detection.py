"""The detection layers and fields that the Caffe reader of OpenVINO's Model Optimizer added.

Open Model Zoo's definitions use them. Their names show them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.caffe.forks.model_optimizer import model_optimizer
from ortops.converter.frontends.caffe.layers.priors import (
    Prior,
    PriorFields,
    listed_priors,
    prior_box,
)
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, DetectionFields, Priors
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, flatten, nchw, reshape, split
from ortops.errors import ConversionError


@dataclass(frozen=True)
class _PriorFields(PriorFields):
    fixed_size: Sequence[float] = ()
    density: Sequence[float] = ()
    fixed_ratio: Sequence[float] = ()


@model_optimizer("PriorBox")
def dense_priors(feature: Tensor, image: Tensor, *, fields: _PriorFields) -> Tensor:
    """Each size is repeated on a grid of its density, and is always clipped."""
    if not (fields.fixed_size or fields.density or fields.fixed_ratio):
        return prior_box(feature, image, fields=fields)
    if len(fields.fixed_size) != len(fields.density) or min(fields.density, default=0) < 1:
        raise ConversionError("each fixed_size needs a density of at least 1")
    if fields.min_size or fields.max_size:
        raise ConversionError("min_size and max_size are not supported beside fixed_size")
    shapes = replace(fields, min_size=[1]).sizes()
    if fields.fixed_ratio:
        shapes = np.array(fields.fixed_ratio)[:, None] ** [0.5, -0.5]
    limits.check_parts(len(shapes) * sum(int(n) ** 2 for n in fields.density), "priors in a cell")
    cell, offset = [], (fields.offset if all(fields.steps) else 0.5,) * 2
    for size, density in zip(fields.fixed_size, map(int, fields.density), strict=True):
        shifts = (np.arange(density) + 0.5) * (size // density) - size // 2
        places = product(shapes * size, shifts, shifts)
        cell += [Prior(shape, offset, (x, y)) for shape, y, x in places]
    return listed_priors(feature, image, replace(fields, clip=True), cell)


@dataclass(frozen=True)
class _DetectionFields(DetectionFields):
    confidence_threshold: float = 0.0
    input_width: int = -1
    input_height: int = -1
    normalized: bool = True


@model_optimizer("DetectionOutput", ignore=DISPLAY, role="detections")
def detection_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    *,
    fields: _DetectionFields,
) -> Tensor:
    """Priors that are not normalized are a Proposal layer's regions. The rows always are."""
    priors = Priors.of(prior_boxes, fields, columns=4 if fields.normalized else 5)
    if not fields.normalized:
        size = [fields.input_width, fields.input_height]
        if min(size) < 1 or not fields.variance_encoded_in_target:
            raise ConversionError(
                "normalized: false needs input_width, input_height and variance_encoded_in_target"
            )
        priors = priors._replace(boxes=priors.boxes / np.array(size * 2))
    boxes = priors.decode(priors.offsets(locations))
    return detect(layer, boxes, priors.scores(confidences), fields.suppression())


@model_optimizer("RegionYolo", params="region_yolo_param flatten_param", ignore="anchors")
def region_yolo(
    x: Tensor,
    *,
    coords: Count = 4,
    classes: Count = 20,
    num: Count = 1,
    do_softmax: bool = True,
    mask: Sequence[Amount] = (),
    axis: int = 1,
    end_axis: int = -1,
) -> Tensor:
    """Only the activations of a YOLO head; the program decodes the boxes."""
    batch, _, height, width = nchw(x)
    anchors = num if do_softmax else len(mask)
    if x.fixed(1) != (needed := anchors * (coords + 1 + classes)) or coords < 3:
        raise ConversionError(f"it needs over two coords and {needed} channels, not {x.shape}")
    table = reshape(x, [batch, anchors, coords + 1 + classes, height, width])
    centres, sizes, objectness, scores = split(table, [2, coords - 2, 1, classes], 2)
    scores = op.Softmax(scores, axis=2) if do_softmax else op.Sigmoid(scores)
    y = reshape(concat([op.Sigmoid(centres), sizes, op.Sigmoid(objectness), scores], 2), x.dims)
    return flatten(y, x.axis(axis), x.axis(end_axis) + 1) if do_softmax else y


@model_optimizer("ReorgYolo")
def reorg_yolo(x: Tensor, *, stride: Count = 1) -> Tensor:
    return custom.reorg(x, stride, reverse=False)
