"""daijifeng001/MNC and its Caffe, for instance masks. Its types and its modules show it.

wujixiu/helmet-detection has the same MaskPooling.
"""

import math

from ortops.converter.frontends.blocks import proposals, regions
from ortops.converter.frontends.blocks.suppression import take
from ortops.converter.frontends.caffe.evidence import from_module, require_module
from ortops.converter.frontends.caffe.forks import py_faster_rcnn
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    flatten,
    narrow,
    nchw,
    pad,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

mnc = caffe_layer.dialect("mnc")


@mnc(
    "Python:ProposalLayer", ignore="gradient_scale use_clip clip_base", when=from_module("pylayer")
)
def proposal(
    layer: LayerContext, scores: Tensor, deltas: Tensor, image_info: Tensor, *, feat_stride: Count
) -> list[Tensor]:
    return py_faster_rcnn.proposal(layer, scores, deltas, image_info, feat_stride=feat_stride)


@mnc("Python:StageBridgeLayer")
def stage_bridge(rois: Tensor, deltas: Tensor, scores: Tensor, image_info: Tensor) -> Tensor:
    """Move each region by the deltas of its best class."""
    table = reshape(deltas, [deltas.dims[0], scores.fixed(1), 4])
    own = flatten(take(table, op.ArgMax(flatten(scores), axis=1)))
    boxes = proposals.moved_regions(narrow(regions.region_rows(rois), 1, 1, 4), own)
    return pad(proposals.clip_to_image(boxes, image_info), [1], [0])


@mnc("Python:MaskLayer")
def square_masks(layer: LayerContext, masks: Tensor) -> Tensor:
    require_module(layer, "mask_layer", mnc.name)
    side = math.isqrt(masks.fixed(1))
    return reshape(masks, [masks.dims[0], 1, side, side])


@mnc("ROIWarping", params="roi_warping_param")
def roi_warping(
    x: Tensor, rois: Tensor, *, pooled_h: Count, pooled_w: Count, spatial_scale: float = 1.0
) -> Tensor:
    images, box = split(regions.region_rows(rois), [1, 4], 1)
    left, top, right, bottom = split(regions.rounded(box * spatial_scale), [1] * 4, 1)
    ys = regions.steps(top, op.Relu(bottom - top), pooled_h, pooled_h)
    xs = regions.steps(left, op.Relu(right - left), pooled_w, pooled_w)
    return regions.bilinear(x, images, ys, xs)


@mnc("MaskResize")
def mask_resize(masks: Tensor, *, output_height: Count, output_width: Count) -> Tensor:
    return resized(masks, output_height, output_width)


def resized(masks: Tensor, *sizes: Dim) -> Tensor:
    """Resize bilinearly, with the upper left pixels aligned."""
    count, _, *own = nchw(masks)
    ys, xs = (
        unsqueeze(cast(arange(size)) * (cast([old]) / cast([size])), 0)
        for size, old in zip(sizes, own, strict=True)
    )
    return regions.bilinear(masks, unsqueeze(arange(count), 1), ys, xs)


@mnc("MaskPooling")
def mask_pooling(x: Tensor, masks: Tensor) -> Tensor:
    if nchw(masks)[1] != 1:
        raise ConversionError(f"its masks must have one channel, not {masks.shape}")
    check_joinable([x, masks], apart_from=1)
    return x * masks
