"""D-X-Y/caffe-faster-rcnn: Faster R-CNN in C++, which reads its anchors from a JSON file.

The definition does not name that file, and the fork comes with two sets of anchors.
"""

import numpy as np

from ortops.converter.frontends.blocks import proposals, yolo
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.caffe.forks.py_faster_rcnn import select
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor
from ortops.converter.graph.shapes import flatten, unsqueeze
from ortops.errors import ConversionError

frcnn_voc = caffe_layer.dialect("frcnn_voc", likely=True)
frcnn_default = caffe_layer.dialect("frcnn_default")


def _default_anchors() -> Array:
    halves = proposals.anchor_sizes(16, (0.5, 1, 2), (8, 16, 32)) / 2
    return np.hstack([8 - halves, 8 + halves])


def _voc_anchors() -> Array:
    corners = _default_anchors() - (0, 0, 1, 1)
    corners[2:4, 3] = 100, 72  # these two break the pattern in voc_config.json too
    return corners


@frcnn_voc("FrcnnProposal")
def voc_proposal(layer: LayerContext, scores: Tensor, deltas: Tensor, info: Tensor) -> list[Tensor]:
    return _proposal(layer, scores, deltas, info, _voc_anchors())


@frcnn_default("FrcnnProposal")
def proposal(layer: LayerContext, scores: Tensor, deltas: Tensor, info: Tensor) -> list[Tensor]:
    return _proposal(layer, scores, deltas, info, _default_anchors())


def _proposal(
    layer: LayerContext, scores: Tensor, deltas: Tensor, info: Tensor, usual: Array
) -> list[Tensor]:
    count = scores.fixed(1) // 2
    if count != len(usual) and not layer.stored_shapes:
        raise ConversionError(
            f"its {count} anchors lie in the fork's JSON file; "
            "give their corners, a row for each, with blobs= or --blob"
        )
    anchors = layer.weights(count, 4) if layer.stored_shapes else usual
    objectness, table = proposals.by_anchor(layer, scores, deltas, count)
    sizes = anchors[:, 2:] - anchors[:, :2] + 1
    centres = yolo.cell_positions(*scores.dims[2:]) * 16 + (anchors[:, :2] + sizes / 2)
    found = Proposals(flatten(proposals.moved(centres, sizes, table), 1, 3), objectness)
    rows = select(found, info).rows()
    return [unsqueeze(x, 2, 3) for x in proposals.regions_and_scores(layer, rows)]
