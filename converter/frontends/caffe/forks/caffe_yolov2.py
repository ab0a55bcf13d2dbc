"""gklz1982/caffe-yolov2: a DetectionOutput that decodes YOLOv2's map. Its biases show it."""

from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, suppress, take
from ortops.converter.frontends.blocks.tables import listed
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    flatten,
    nchw,
    pad,
    reduce,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

caffe_yolov2 = caffe_layer.dialect("caffe_yolov2")


@caffe_yolov2("DetectionOutput", ignore="label_map_file")
def detection_output(
    x: Tensor,
    *,
    num_classes: Count,
    biases: Sequence[float],
    side: Count = 13,
    num_box: Count = 5,
    coords: Count = 4,
    confidence_threshold: float = 0.01,
    nms_threshold: float = 0.45,
) -> Tensor:
    """Rows end in centre and size. They are never sorted: an earlier cell suppresses a later."""
    if coords != 4:
        raise ConversionError(f"it takes 4 coords, not {coords}")
    shape = [1, x.fixed(1), side, side]
    for size, wanted in zip(nchw(x), shape, strict=True):
        require_equal(size, wanted, f"it takes one map of {side} by {side}, not {x.shape}")
    x = reshape(x, shape)
    anchors = yolo.pick_anchors(biases, range(num_box))
    table = yolo.decode(x, anchors, [side, side], num_classes, op.Softmax)
    centre, size, _, scores = split(table, [2, 2, 1, num_classes], 2)
    score, count = reduce("Max", scores, [2]), table.fixed(1)
    rows = pad(concat([cast(op.ArgMax(scores, axis=2)), score, centre, size], 2), [1], [0])
    passes = ~(flatten(score) < confidence_threshold)
    priority, order = best(cast(passes) * cast(count - arange(count)), 0.0)
    boxes = take(op.Clip(corners(centre, size), 0.0, 1.0), order)
    kept = flatten(suppress(boxes, priority > 0, Overlap(nms_threshold)), 0)
    nothing = np.array([[0, *[-1] * 6]])
    return unsqueeze(listed(flatten(take(rows, order), 0, 2), kept, nothing), 0, 1)
