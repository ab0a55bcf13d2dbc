"""rbgirshick/py-faster-rcnn, from which the R-CNN family forked. Its types show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortops.converter.frontends.blocks import proposals, regions
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.blocks.suppression import Overlap
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

py_faster_rcnn = caffe_layer.dialect("py_faster_rcnn")


@dataclass(frozen=True)
class Anchors:
    """The settings of the forks that let the base size vary too."""

    feat_stride: Count
    base_size: Count = 16
    ratios: Sequence[float] = (0.5, 1, 2)
    scales: Sequence[float] = (8, 16, 32)

    def decode(self, layer: LayerContext, scores: Tensor, deltas: Tensor) -> Proposals:
        sizes = proposals.anchor_sizes(self.base_size, self.ratios, self.scales)
        return proposals.from_anchors(
            layer, scores, deltas, sizes, self.feat_stride, self.base_size
        )


def select(found: Proposals, image_info: Tensor, limit: int = 300, least: int = 16) -> Proposals:
    """These settings lie outside the definition, in the fork's config.py."""
    found = found.clipped(image_info)
    found = found.without(found.smaller_than(proposals.info(image_info, 2) * least))
    return found.best(6000).suppressed(Overlap(0.7, inclusive=True), limit)


@py_faster_rcnn("Python:ProposalLayer")
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    feat_stride: Count = 16,
    ratios: Sequence[float] = (0.5, 1, 2),
    scales: Sequence[float] = (8, 16, 32),
) -> list[Tensor]:
    found = Anchors(feat_stride, 16, ratios, scales).decode(layer, scores, deltas)
    return proposals.regions_and_scores(layer, select(found, image_info).rows())


@py_faster_rcnn("ROIPooling", params="roi_pooling_param")
def roi_pooling(
    x: Tensor, rois: Tensor, *, pooled_h: Count, pooled_w: Count, spatial_scale: float = 1.0
) -> Tensor:
    return regions.max_pool(x, regions.region_rows(rois), pooled_h, pooled_w, spatial_scale)
