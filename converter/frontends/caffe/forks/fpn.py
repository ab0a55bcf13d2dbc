"""unsky/FPN: proposals from five levels, and their routing to four. Eleven bottoms show it.

The anchors and limits are those of the fork's config.py.
"""

import numpy as np

from ortops.converter.frontends.blocks import proposals, regions, yolo
from ortops.converter.frontends.blocks.tables import listed, padded
from ortops.converter.frontends.caffe.forks.py_faster_rcnn import select
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    concat,
    expand,
    flatten,
    narrow,
    reduce,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

fpn = caffe_layer.dialect("fpn")
_STRIDES = ("4", "8", "16", "32", "64")
_REGIONS = 1000


@fpn(
    "Python:ProposalLayer",
    when=lambda clues: "eleven bottoms" if len(clues.record.inputs) == 11 else None,
)
def proposal(layer: LayerContext, image_info: Tensor, *maps: Tensor, feat_stride: str) -> Tensor:
    """The fork fills its 1000 rows with repeats drawn at random; here they repeat in order."""
    strides = feat_stride.replace(" ", "").split(",")
    if len(maps) != 10 or not set(strides) <= set(_STRIDES):
        raise ConversionError(f"it needs five deltas, five scores and strides among {_STRIDES}")
    levels = []
    for stride, level in ((int(text), _STRIDES.index(text)) for text in strides):
        deltas, scores = maps[level], maps[5 + level]
        anchors = proposals.anchor_sizes(stride, (0.5, 1, 2), (16, 32))
        found = proposals.from_anchors(layer, scores, deltas, anchors, stride, stride)
        ends = (yolo.cell_positions(*scores.dims[2:]) + 1) * stride
        overhang = reduce("Max", ends - proposals.info(image_info, 1, 0), [2], keep=False)
        levels.append(found.without(flatten(expand(overhang, [ends.dims[0], len(anchors)]), 0) > 0))
    found = select(proposals.Proposals.joined(levels), image_info, _REGIONS)
    rows = narrow(found.rows(otherwise=[0, 0, 0, 16, 16, 0]), 1, 0, 5)
    return op.Gather(rows, op.Mod(arange(_REGIONS), rows.dims[0]))


def _levels(rois: Tensor) -> list[Tensor]:
    """Mark the regions of each level. One of 224 by 224 pixels is the smallest of the third."""
    _, low, high = split(rois, [1, 2, 2], 1)
    area = reduce("Prod", high - low, [1], keep=False)
    below = [area < side**2 for side in (112, 224, 448)]
    return [below[0], below[1] & ~below[0], below[2] & ~below[1], ~below[2]]


@fpn("Python:As_roisLayer")
def padded_levels(rois: Tensor) -> list[Tensor]:
    rois = regions.region_rows(rois)
    tables = [padded(unsqueeze(rois, 0), unsqueeze(marks, 0), _REGIONS) for marks in _levels(rois)]
    levels = [flatten(table, 0, 2) for table in tables]
    return [concat(levels, 0), *levels]


@fpn("Python:As_rois_MergeRcnnLayer")
def merged_levels(rois: Tensor) -> list[Tensor]:
    rois = regions.region_rows(rois)
    levels = [listed(rois, marks, otherwise=np.zeros((4, 5))) for marks in _levels(rois)]
    return [concat(levels, 0), *levels]
