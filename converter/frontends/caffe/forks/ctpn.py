"""tianzhi0549/CTPN: slices of text lines, which move only up and down. Its module shows it."""

import numpy as np

from ortops.converter.frontends.blocks import proposals, yolo
from ortops.converter.frontends.caffe.evidence import from_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, expand, flatten, split, transpose

ctpn = caffe_layer.dialect("ctpn")
_HEIGHTS = np.array([[11], [16], [23], [33], [48], [68], [97], [139], [198], [283]])


@ctpn("Python:ProposalLayer", when=from_module("text_proposal_layer"))
def proposal(
    layer: LayerContext, scores: Tensor, deltas: Tensor, image_info: Tensor, *, feat_stride: Count
) -> list[Tensor]:
    """It gives every anchor's corners and score, in the order of the map."""
    objectness, table = proposals.by_anchor(layer, scores, deltas, len(_HEIGHTS), values=2)
    # Python 2 halves the heights in integers, and the fork stores the ends as integers.
    first, last = np.trunc(7.5 - _HEIGHTS // 2), np.trunc(7.5 + _HEIGHTS // 2)
    x, y = split(yolo.cell_positions(*scores.dims[2:]) * feat_stride, [1, 1], 2)
    shift, growth = split(table, [1, 1], 3)
    centre = shift * (last - first + 1) + y + (first + last) / 2
    half, left = op.Exp(growth) * ((last - first + 1) / 2), expand(x, shift.dims)
    boxes = flatten(concat([left, centre - half, left + 15, centre + half], 3), 0, 3)
    return [proposals.clip_to_image(boxes, image_info), transpose(objectness, 1, 0)]
