"""mahyarnajibi/SSH: proposals without suppression or a least size. Its Python module shows it."""

from ortops.converter.frontends.blocks import proposals
from ortops.converter.frontends.caffe.evidence import from_module
from ortops.converter.frontends.caffe.forks.py_faster_rcnn import Anchors
from ortops.converter.frontends.common.context import LayerContext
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
    fields: Anchors,
) -> list[Tensor]:
    found = fields.decode(layer, scores, deltas)
    # The limit is that of the fork's default_config.yml.
    return proposals.regions_and_scores(layer, found.clipped(image_info).best(1000).rows())
