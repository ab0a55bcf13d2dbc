"""Detection heads. Each gives [N, boxes, 5 + classes]: box, objectness, class scores."""

import math
from collections.abc import Sequence
from typing import Literal

from ortops.converter import limits
from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS
from ortops.converter.frontends.darknet.tree import Tree
from ortops.converter.graph import Array, Dim, Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    concat,
    flatten,
    nchw,
    reshape,
    split,
)
from ortops.errors import ConversionError, suggestion

TRAINING = """
    absolute bias_match class_scale cls_normalizer coord_scale counters_per_class delta_normalizer
    dets_for_show dets_for_track embedding_layer focal_loss forced ignore_thresh iou_loss
    iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps log map mask_scale max
    max_delta noobject_scale obj_normalizer object_scale objectness_smooth random reorg rescore
    resize show_details sim_thresh thresh track_ciou_norm track_history_size truth_thresh
    uc_normalizer
"""
_NMS_KINDS = ("default", "greedynms", "diounms", "cornersnms")


def _note(layer: LayerContext, nms_kind: str = "default", beta_nms: float = 0.6) -> None:
    """The last head decides how boxes are suppressed."""
    if nms_kind not in _NMS_KINDS:
        layer.warn(
            f"Darknet takes nms_kind={nms_kind[:40]} as default.{suggestion(nms_kind, _NMS_KINDS)}"
        )
    layer.note(distance_power={"greedynms": 0.6, "diounms": beta_nms}.get(nms_kind))


def listed_anchors(sizes: Sequence[float], num: int, mask: Sequence[int] = ()) -> Array:
    limits.check_parts(num, "anchors")
    if num <= max(mask, default=0) < len(sizes) // 2:
        raise ConversionError(
            f"it uses anchor {max(mask)}, but Darknet reads only num={num} of them; "
            f"set num={len(sizes) // 2}"
        )
    return yolo.pick_anchors(sizes[: 2 * num] or [0.5] * 2 * num, mask or range(num))


def input_size(layer: LayerContext) -> Sequence[Dim]:
    return nchw(layer.lowering.tensors[next(iter(layer.lowering.shapes))])[2:]


def boxes_of(
    x: Tensor, box: Tensor, anchors: Array, unit: Sequence[Dim], scale_x_y: float = 1.0
) -> list[Tensor]:
    """Decode the first four fields of a head whose map is `x`, into centre and size."""
    offsets, growth = split(box, [2, 2], 3)
    centre = yolo.centres(x, op.Sigmoid(offsets), scale_x_y)
    return [centre, op.Exp(growth) * (anchors / cast(unit[::-1]))]


def wide_rows(
    layer: LayerContext, coordinates: Sequence[Tensor], objectness: Tensor, chances: Tensor | None
) -> Tensor:
    """Join the parts of a head that gives more than a box before its objectness.

    Without `chances` it has one class, whose score is the objectness.
    """
    scores = objectness if chances is None else chances * objectness
    layer.note(coordinates=sum(part.fixed(3) for part in coordinates), classes=scores.fixed(3))
    return flatten(concat([*coordinates, objectness, scores], 3), 1, 3)


@darknet_layer("yolo", role="head", ignore=TRAINING)
def yolo_head(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    mask: Sequence[int] = (),
    anchors: Sequence[float] = (),
    scale_x_y: float = 1.0,
    new_coords: bool = False,
    nms_kind: str = "default",
    beta_nms: float = 0.6,
) -> Tensor:
    _note(layer, nms_kind, beta_nms)
    sizes, unit = listed_anchors(anchors, num, mask), input_size(layer)
    return yolo.decode(x, sizes, unit, classes, scale_x_y=scale_x_y, squared=new_coords)


@darknet_layer("Gaussian_yolo", role="head", ignore=TRAINING)
def gaussian_head(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    mask: Sequence[int] = (),
    anchors: Sequence[float] = (),
    scale_x_y: float = 1.0,
    yolo_point: Literal["center", "left_top", "right_bottom"] = "center",
    nms_kind: str = "default",
    beta_nms: float = 0.6,
) -> Tensor:
    _note(layer, nms_kind, beta_nms)
    shift = {"center": 0, "left_top": 0.5, "right_bottom": -0.5}[yolo_point]
    sizes, unit = listed_anchors(anchors, num, mask), input_size(layer)
    return yolo.decode_gaussian(x, sizes, unit, classes, scale_x_y, shift)


@darknet_layer("region", role="head", ignore=f"{TRAINING} sqrt")
def region(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    coords: yolo.FourCoordinates = 4,
    anchors: Sequence[float] = (),
    softmax: bool = False,
    tree: str | None = None,
    classfix: int = 0,
    background: Unsupported = False,
) -> Tensor:
    if classfix == -1:  # its other values only steer training
        raise ConversionError("classfix=-1 changes the result and is not supported")
    _note(layer)
    classify = op.Softmax if softmax else ACTIVATIONS["linear"]
    if tree:
        classify = Tree.read(tree, layer, classes).probabilities
    return yolo.decode(x, listed_anchors(anchors, num), x.dims[2:], classes, classify)


@darknet_layer("detection", role="head", ignore=TRAINING)
def detection(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 1,
    num: Count = 1,
    coords: yolo.FourCoordinates = 4,
    side: Count = 7,
    softmax: bool = False,
    sqrt: bool = False,
) -> Tensor:
    """YOLOv1 lays out all class scores, then all confidences, then all boxes."""
    _note(layer)
    layer.ties_size(x, slice(1, None))
    batch, cells, given = x.dims[0], side**2, math.prod(layer.declared_sizes())
    lengths = [cells * classes, cells * num, cells * num * 4]
    if given != sum(lengths):
        raise ConversionError(
            f"classes={classes}, num={num} and side={side} need {sum(lengths)} values, "
            f"but the layer before gives {given}"
        )
    scores, objectness, boxes = split(flatten(x), lengths, 1)
    scores = reshape(scores, [batch, cells, 1, classes])
    objectness = reshape(objectness, [batch, cells, num, 1])
    offsets, size = split(reshape(boxes, [batch, cells, num, 4]), [2, 2], 3)
    centre = (offsets + yolo.cell_positions(side, side)) / side
    scores = (op.Softmax(scores) if softmax else scores) * objectness
    return yolo.rows(centre, size * size if sqrt else size, objectness, scores)
