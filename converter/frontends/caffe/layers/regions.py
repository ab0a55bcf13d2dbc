"""Faster R-CNN's and R-FCN's layers: propose regions, and pool inside them."""

from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, suppress, take
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Dim, Tensor, current, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    flatten,
    narrow,
    nchw,
    pad,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError


def _anchors(base: float, ratios: Sequence[float], scales: Sequence[float]) -> Array:
    """Return the (width, height) of a cell's anchors, which are rounded before they are scaled."""
    widths = np.round(np.sqrt(base**2 / np.array(ratios)))
    shapes = np.stack([widths, np.round(widths * np.array(ratios))], axis=1)
    return np.reshape(shapes[:, None] * np.array(scales)[:, None], (-1, 2))


@caffe_layer("Proposal")
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    feat_stride: Count = 16,
    base_size: Count = 16,
    min_size: float = 16,
    ratio: Sequence[float] = (0.5, 1, 2),
    scale: Sequence[float] = (8, 16, 32),
    pre_nms_topn: Amount = 6000,
    post_nms_topn: Amount = 300,
    nms_thresh: float = 0.7,
) -> list[Tensor]:
    batch, _, height, width = nchw(scores)
    if isinstance(batch, int) and batch > 1:
        raise ConversionError(f"it takes one picture at a time, not {batch}")
    layer.ties_size(scores, slice(1))
    current().reserve(len(ratio), len(scale), 2)
    anchors = _anchors(base_size, ratio, scale)
    count, cells = len(anchors), height * width
    if (scores.fixed(1), deltas.fixed(1)) != (2 * count, 4 * count):
        raise ConversionError(f"{count} anchors do not fit {scores.shape} and {deltas.shape}")
    table = reshape(transpose(deltas, 0, 2, 3, 1), [1, cells, count, 4])
    shift, growth = split(table, [2, 2], 3)
    centres = yolo.cell_positions(height, width) * feat_stride + base_size / 2
    boxes = flatten(corners(shift * anchors + centres, op.Exp(growth) * anchors), 1, 3)

    info = flatten(image_info, 0)  # height, width, scale
    boxes = op.Min(op.Relu(boxes), op.Gather(info, [1, 0, 1, 0]) - 1)
    low, high = split(boxes, [2, 2], 2)
    small = reduce("Min", high - low + 1, [2], keep=False) < op.Gather(info, [2]) * min_size
    objectness = reshape(transpose(narrow(scores, 1, count, count), 0, 2, 3, 1), small.dims)
    ranked, indices = best(op.Where(small, LOWEST, objectness), LOWEST, pre_nms_topn)
    boxes = take(boxes, indices)
    # Here a box covers both of its end pixels.
    kept = suppress(
        boxes + np.array([0, 0, 1, 1]), ranked > LOWEST, Overlap(nms_thresh), post_nms_topn
    )

    chosen = op.Squeeze(op.NonZero(flatten(kept, 0)), [0])
    regions = op.Gather(pad(flatten(boxes, 0, 2), [1], [0]), chosen)
    return [regions, op.Gather(transpose(ranked, 1, 0), chosen)][: layer.top_count]


@caffe_layer("Python:ProposalLayer")
def python_proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    feat_stride: Count = 16,
    ratios: Sequence[float] = (0.5, 1, 2),
    scales: Sequence[float] = (8, 16, 32),
) -> list[Tensor]:
    bottoms = scores, deltas, image_info
    return proposal(layer, *bottoms, feat_stride=feat_stride, ratio=ratios, scale=scales)


def _round(x: Tensor) -> Tensor:
    """Halves go away from zero, unlike in ONNX's Round."""
    return op.Sign(x) * op.Floor(op.Abs(x) + 0.5)


def _bins(start: Tensor, length: Tensor, bins: int, size: Dim) -> Tensor:
    """Mark the pixels of one axis that each bin of each region covers: [regions, bins, size]."""
    edges = np.arange(bins + 1, dtype=np.float32) * (length / float(bins)) + start
    first, last = op.Floor(narrow(edges, 1, 0, bins)), op.Ceil(narrow(edges, 1, 1, bins))
    pixel = cast(arange(size))
    return ~(pixel < unsqueeze(first, 2)) & (pixel < unsqueeze(last, 2))


@caffe_layer("ROIPooling", params="roi_pooling_param")
def roi_pooling(
    x: Tensor,
    regions: Tensor,
    *,
    pooled_h: Count,
    pooled_w: Count,
    spatial_scale: float = 1.0,
) -> Tensor:
    _, _, height, width = nchw(x)
    current().reserve(pooled_h, pooled_w)
    regions = reshape(regions, [regions.dims[0], 5])
    if current().opset < 22:  # ONNX Runtime has no later MaxRoiPool
        return op.MaxRoiPool(
            x, regions, pooled_shape=[pooled_h, pooled_w], spatial_scale=spatial_scale
        )
    images = cast(op.Gather(regions, 0, axis=1), INT64)
    _, left, top, right, bottom = split(_round(regions * spatial_scale), [1] * 5, 1)
    rows = _bins(top, op.Max(bottom - top + 1, 1.0), pooled_h, height)
    columns = _bins(left, op.Max(right - left + 1, 1.0), pooled_w, width)

    def pool(index: Tensor) -> list[Tensor]:
        planes = op.Gather(x, op.Gather(images, index))
        inside = unsqueeze(op.Gather(rows, index), 2)
        bands = reduce("Max", op.Where(inside, unsqueeze(planes, 1), LOWEST), [2])
        cells = reduce("Max", op.Where(op.Gather(columns, index), bands, LOWEST), [3], keep=False)
        return [op.Where(cells > LOWEST, cells, 0.0)]

    return loop(regions.dims[0], [], pool)[0]


@caffe_layer("PSROIPooling", params="psroi_pooling_param")
def position_sensitive_pooling(
    x: Tensor,
    regions: Tensor,
    *,
    spatial_scale: float,
    output_dim: Count,
    group_size: Count,
) -> Tensor:
    """Each bin's sum is its row mask, times its own channels, times its column mask."""
    batch, _, height, width = nchw(x)
    if x.fixed(1) != output_dim * group_size**2:
        raise ConversionError(f"it needs {output_dim * group_size**2} channels, not {x.shape}")
    current().reserve(group_size)
    count, bins = regions.dims[0], group_size
    image, left, top, right, bottom = split(_round(reshape(regions, [count, 5])), [1] * 5, 1)

    def cover(low: Tensor, high: Tensor, size: Dim) -> Tensor:
        start, end = low * spatial_scale, (high + 1) * spatial_scale
        inside = cast(_bins(start, op.Max(end - start, 0.1), bins, size))
        return transpose(inside / op.Max(reduce("Sum", inside, [2]), 1.0), 1, 0, 2)

    own_image = unsqueeze(cast(op.Equal(image, cast(arange(batch)))), 2)
    rows = unsqueeze(cover(top, bottom, height), 2) * own_image
    planes = transpose(reshape(x, [batch, output_dim, bins, bins, height, width]), 2, 3, 0, 4, 1, 5)
    bands = op.MatMul(
        reshape(rows, [bins, 1, count, batch * height]),
        reshape(planes, [bins, bins, batch * height, output_dim * width]),
    )
    bands = reshape(bands, [bins, bins, count, output_dim, width])
    means = op.MatMul(bands, unsqueeze(cover(left, right, width), 3))
    return transpose(op.Squeeze(means, [4]), 2, 3, 0, 1)
