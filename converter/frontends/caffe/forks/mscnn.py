"""zhaoweicai/mscnn: proposals from several maps, and regions with context around them.

Its types and pad_ratio show it. Cascade R-CNN has its DecodeBBox and its pooling layers too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import proposals, regions, yolo
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.blocks.suppression import Overlap
from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    concat,
    flatten,
    narrow,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError

_OWN_TYPES = ("BoxOutput", "BoxGroupOutput", "DecodeBBox", "ScaleRoute")
_OVER: dict[str, Literal["union", "smaller", "kept"]]
_OVER = {"IOU": "union", "IOMU": "smaller", "IOFU": "kept"}


def _evidence(net: Definition) -> str | None:
    types = (f"the type {record.type}" for record in net.layers if record.type in _OWN_TYPES)
    return next(types, None) or field_in(net, "ROIPooling ROIAlign", "pad_ratio")


mscnn = caffe_layer.dialect("mscnn", evidence=_evidence)


@dataclass(frozen=True)
class Regression:
    """The fields of bbox_reg_param."""

    bbox_mean: Sequence[float] = ()
    bbox_std: Sequence[float] = ()

    def restored(self, deltas: Tensor) -> Tensor:
        if not (self.bbox_mean and self.bbox_std):
            return deltas
        if len(self.bbox_mean) != 4 or len(self.bbox_std) != 4:
            raise ConversionError("bbox_mean and bbox_std need four values each")
        return deltas * np.array(self.bbox_std) + np.array(self.bbox_mean)


@dataclass(frozen=True)
class Selection(Regression):
    """The fields that BoxOutput and BoxGroupOutput share. A "field" is an anchor."""

    fg_thr: float = 0.0
    iou_thr: float = 0.5
    nms_type: Literal["IOU", "IOMU", "IOFU"] = "IOU"
    field_whr: float = 2.0
    field_xyr: float = 2.0
    max_nms_num: Amount = 0
    max_post_nms_num: Amount = 0
    min_size: float = 15.0

    def boxes(self, x: Tensor, deltas: Tensor, anchors: Array, stride: int) -> Tensor:
        """Return the corners for deltas of [N, cells, anchors, 4] on the map `x`."""
        if min(self.field_xyr, self.field_whr) <= 0:
            raise ConversionError("field_xyr and field_whr must be positive")
        bounds = np.repeat([1 / self.field_xyr, math.log(self.field_whr)], 2)
        deltas = op.Min(op.Max(self.restored(deltas), -bounds), bounds)
        centres = (yolo.cell_positions(*x.dims[2:]) + 0.5) * stride
        return flatten(proposals.moved(centres, anchors, deltas), 1, 3)

    def tops(self, layer: LayerContext, found: Proposals, inclusive: bool) -> list[Tensor]:
        """The regions, and the same with their scores. Where there is none, one is made up."""
        overlap = Overlap(self.iou_thr, inclusive=inclusive, over=_OVER[self.nms_type])
        found = found.without(found.scores < self.fg_thr).best(self.max_nms_num)
        found = found.suppressed(overlap, self.max_post_nms_num)
        tops = [narrow(found.rows(otherwise=[0, 1, 1, 10, 10, 0]), 1, 0, 5)]
        if layer.top_count > 1:
            tops.append(found.rows(otherwise=[0] * 6))
        return [unsqueeze(rows, 2, 3) for rows in tops]


def extent(x: Tensor, stride: int) -> Tensor:
    """The (width, height) of the picture that a map covers."""
    return cast([size * stride for size in x.dims[:1:-1]])


@dataclass(frozen=True)
class _BoxOutput(Selection):
    field_w: Sequence[Count] = ()
    field_h: Sequence[Count] = ()
    downsample_rate: Sequence[Count] = ()


@mscnn("BoxOutput", params="box_output_param bbox_reg_param", ignore="cls_aware")
def box_output(layer: LayerContext, *maps: Tensor, fields: _BoxOutput) -> list[Tensor]:
    """Each map has one anchor: its classes' logits, the background's first, then four deltas."""
    lists = maps, fields.field_w, fields.field_h, fields.downsample_rate
    if {len(values) for values in lists} != {len(maps) or -1}:
        raise ConversionError("each bottom needs a field_w, a field_h and a downsample_rate")
    parts = []
    for x, width, height, stride in zip(*lists, strict=True):
        batch, _, rows, columns = nchw(x)
        if (channels := x.fixed(1)) < 6:
            raise ConversionError(f"a bottom needs two classes and four deltas, not {x.shape}")
        table = reshape(transpose(x, 0, 2, 3, 1), [batch, rows * columns, 1, channels])
        background, classes, deltas = split(table, [1, channels - 5, 4], 3)
        boxes = fields.boxes(x, deltas, np.array([width, height]), stride)
        low, high = split(boxes, [2, 2], 2)
        start = op.Relu(low)  # a box past the upper left edge is moved in, not cut
        size = op.Min(high - low, extent(x, stride) - start)
        scores = flatten(reduce("Max", classes, [3]) - background)
        small = reduce("Min", size, [2], keep=False) < fields.min_size
        parts.append(Proposals(concat([start, start + size], 2), scores).without(small))
    return fields.tops(layer, Proposals.joined(parts), inclusive=False)


@mscnn("DecodeBBox", params="bbox_reg_param decode_bbox_param", ignore="cls_aware gt_iou_thr")
def decode_bbox(deltas: Tensor, rois: Tensor, *, fields: Regression) -> Tensor:
    """Move each region by the second of its two sets of deltas."""
    if deltas.fixed(1) != 8:
        raise ConversionError(f"it needs eight deltas for each region, not {deltas.shape}")
    images, boxes = split(regions.region_rows(rois), [1, 4], 1)
    boxes = proposals.moved_regions(boxes, fields.restored(narrow(flatten(deltas), 1, 4, 4)))
    return unsqueeze(concat([images, boxes - np.array([0, 0, 1, 1])], 1), 2, 3)


@dataclass(frozen=True)
class _Pooling:
    pooled_h: Count
    pooled_w: Count
    spatial_scale: float = 1.0
    pad_ratio: float = 0.0

    def with_context(self, rois: Tensor) -> Tensor:
        rois = regions.region_rows(rois)
        if not self.pad_ratio:
            return rois
        images, low, high = split(rois, [1, 2, 2], 1)
        margin = (high - low + 1) * self.pad_ratio
        return concat([images, low - margin, high + margin], 1)


@mscnn("ROIPooling", params="roi_pooling_param", when=never)
def roi_pooling(x: Tensor, rois: Tensor, *, fields: _Pooling) -> Tensor:
    rois = fields.with_context(rois)
    return regions.max_pool(x, rois, fields.pooled_h, fields.pooled_w, fields.spatial_scale)


@mscnn("ROIAlign", params="roi_pooling_param")
def roi_align(layer: LayerContext, x: Tensor, rois: Tensor, *, fields: _Pooling) -> Tensor:
    """It samples the corners of the bins, so its top is one larger than pooled_h by pooled_w."""
    if mscnn.name not in layer.options.dialect and not _evidence(layer.definition):
        raise ConversionError(
            "several forks have a ROIAlign with roi_pooling_param, and nothing shows that this is "
            'MS-CNN\'s, the one that is supported; if it is, say dialect="mscnn" (--dialect)'
        )
    images, box = split(fields.with_context(rois), [1, 4], 1)
    left, top, right, bottom = split(box * fields.spatial_scale - 0.5, [1] * 4, 1)
    ys = regions.steps(top, bottom - top, fields.pooled_h, fields.pooled_h + 1)
    xs = regions.steps(left, right - left, fields.pooled_w, fields.pooled_w + 1)
    # A region without area is sampled off the map, which gives zeros.
    return regions.bilinear(x, images, op.Where((bottom > top) & (right > left), ys, -1.0), xs)
