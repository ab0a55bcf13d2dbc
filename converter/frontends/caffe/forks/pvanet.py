"""sanghoon/caffe, for PVANet: Faster R-CNN's proposals as a layer in C++. Its type shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortops.converter.frontends.blocks import proposals
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.blocks.suppression import Overlap
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import flatten

pvanet = caffe_layer.dialect("pvanet")


@dataclass(frozen=True)
class ProposalFields:
    feat_stride: Count = 16
    base_size: Count = 16
    min_size: float = 16
    ratio: Sequence[float] = (0.5, 1, 2)
    scale: Sequence[float] = (8, 16, 32)
    pre_nms_topn: Amount = 6000
    post_nms_topn: Amount = 300
    nms_thresh: float = 0.7

    def decode(self, layer: LayerContext, scores: Tensor, deltas: Tensor) -> Proposals:
        base = self.base_size
        anchors = proposals.anchor_sizes(base, self.ratio, self.scale, proposals.halves_up)
        return proposals.from_anchors(layer, scores, deltas, anchors, self.feat_stride, base)

    def select(self, found: Proposals) -> Proposals:
        overlap = Overlap(self.nms_thresh, inclusive=True)
        return found.best(self.pre_nms_topn).suppressed(overlap, self.post_nms_topn)


@pvanet("Proposal")
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    fields: ProposalFields,
) -> list[Tensor]:
    """A small box stays, with a score of 0. A fourth value of im_info is the width's own scale."""
    found = fields.decode(layer, scores, deltas).clipped(image_info)
    scales = proposals.info(image_info, 3 if image_info.fixed(-1) > 3 else 2, 2)
    small = found.smaller_than(scales * fields.min_size)
    found = fields.select(found._replace(scores=op.Where(small, 0.0, found.scores)))
    regions, *ranks = proposals.regions_and_scores(layer, found.rows())
    return [regions, *(flatten(column, 0) for column in ranks)]
