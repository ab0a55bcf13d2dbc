"""zhaoweicai/cascade-rcnn: MS-CNN's successor, with several anchors on a map. Its types show it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.caffe.forks.mscnn import Selection, extent
from ortops.converter.frontends.caffe.layers.priors import paired
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    concat,
    flatten,
    narrow,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
)
from ortops.errors import ConversionError

cascade_rcnn = caffe_layer.dialect("cascade_rcnn")


@dataclass(frozen=True)
class _Group:
    field_w: Sequence[Count] = ()
    field_h: Sequence[Count] = ()
    stride: Count = 0


@dataclass(frozen=True)
class _BoxGroupOutput(Selection):
    box_group_param: Sequence[_Group] = ()


def _by_anchor(x: Tensor, anchors: int) -> Tensor:
    """View [N * anchors, values, H, W] as [N, cells, anchors, values]."""
    count, values, height, width = nchw(x)
    return transpose(reshape(x, [count // anchors, anchors, values, height * width]), 0, 3, 1, 2)


@cascade_rcnn("BoxGroupOutput", params="box_group_output_param bbox_reg_param", ignore="cls_aware")
def box_group_output(layer: LayerContext, *maps: Tensor, fields: _BoxGroupOutput) -> list[Tensor]:
    groups = fields.box_group_param
    if not groups or len(maps) != 2 * len(groups) or not all(group.stride for group in groups):
        raise ConversionError("each pair of bottoms needs a box_group_param with a stride")
    parts = []
    for classes, deltas, group in zip(maps[::2], maps[1::2], groups, strict=True):
        check_joinable([classes, deltas], apart_from=1)
        anchors = paired(group.field_w, group.field_h, "field_w and field_h")
        scores = 1 - flatten(_by_anchor(narrow(classes, 1, 0, 1), len(anchors)))
        boxes = fields.boxes(deltas, _by_anchor(deltas, len(anchors)), anchors, group.stride)
        low, high = split(boxes, [2, 2], 2)
        boxes = concat([op.Relu(low), op.Min(high - 1, extent(deltas, group.stride))], 2)
        found = Proposals(boxes, scores)
        parts.append(found.without(found.smaller_than(fields.min_size)))
    return fields.tops(layer, Proposals.joined(parts), inclusive=True)


@cascade_rcnn("ScaleRoute")
def scale_route(
    rois: Tensor, *others: Tensor, low_scale: float | None = None, high_scale: float | None = None
) -> list[Tensor]:
    """Keep the regions whose side lies in the range, or else the one that is nearest to it."""
    given = [scale for scale in (low_scale, high_scale) if scale is not None]
    if min(given, default=1) <= 0 or given != sorted(given):
        raise ConversionError("low_scale must be positive, and high_scale at least as large")
    _, low, high = split(regions.region_rows(rois), [1, 2, 2], 1)
    spans = op.Where(high < low, 0.0, high - low + 1)
    side = op.Sqrt(reduce("Prod", spans, [1], keep=False))
    inside = ~(side < (low_scale or 0.0)) & (side < (high_scale or math.inf))
    middle = np.log(given or [256]).mean()
    nearest = op.Equal(arange(side.dims[0]), op.ArgMin(op.Abs(op.Log(side) - middle)))
    marks = inside | (nearest & (reduce("Max", cast(inside), [0]) < 0.5))
    chosen = op.Squeeze(op.NonZero(marks), [0])
    return [op.Gather(x, chosen) for x in (rois, *others)]
