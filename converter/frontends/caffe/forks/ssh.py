"""mahyarnajibi/SSH: proposals without suppression or a least size. Its Python module shows it."""

from collections.abc import Sequence

from ortops.converter.frontends.blocks import proposals
from ortops.converter.frontends.caffe.evidence import from_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

ssh = caffe_layer.dialect("ssh")


@ssh("Python:ProposalLayer", when=from_module("SSH"))
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    feat_stride: Count,
    base_size: Count = 16,
    ratios: Sequence[float] = (0.5, 1, 2),
    scales: Sequence[float] = (8, 16, 32),
) -> list[Tensor]:
    anchors = proposals.anchor_sizes(base_size, ratios, scales)
    found = proposals.from_anchors(layer, scores, deltas, anchors, feat_stride, base_size)
    # The limit is that of the fork's default_config.yml.
    return proposals.regions_and_scores(layer, found.clipped(image_info).best(1000).rows())
