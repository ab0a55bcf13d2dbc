"""taokong/RON: every anchor's box and scores, left for the program to select. Its type shows it."""

from ortops.converter.frontends.blocks import proposals
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    concat,
    flatten,
    narrow,
    product,
    reshape,
    transpose,
    unsqueeze,
)

ron = caffe_layer.dialect("ron")
_BASE = 32  # from the fork's config.py


@ron("Python:DetLayer")
def boxes_and_scores(
    layer: LayerContext,
    objectness: Tensor,
    classes: Tensor,
    deltas: Tensor,
    *,
    stride_scale_numcls: str,
) -> list[Tensor]:
    """The objectness takes the background's place among the scores."""
    stride, scale, count = map(int, stride_scale_numcls.split(","))
    anchors = proposals.anchor_sizes(_BASE, (0.333, 0.5, 1, 2, 3), (scale, scale + 1))
    found = proposals.from_anchors(layer, objectness, deltas, anchors, stride, _BASE)
    table = reshape(classes, [1, count, len(anchors), product(deltas.dims[2:])])
    scores = flatten(transpose(narrow(table, 1, 1, count - 1), 0, 3, 2, 1), 1, 3)
    return [found.boxes, concat([unsqueeze(found.scores, 2), scores], 2)]
