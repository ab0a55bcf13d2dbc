"""mjq11302010044/RRPN: Faster R-CNN with turned regions, for text. The results are its GPU's."""

import math
from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks import proposals, regions, resampling, rotated, yolo
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.proposals import Proposals
from ortops.converter.frontends.blocks.tables import listed
from ortops.converter.frontends.caffe.evidence import from_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, current, op
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    concat,
    expand,
    flatten,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)

rrpn = caffe_layer.dialect("rrpn")

_RATIOS, _ANGLES = (0.2, 0.5, 1), (-30, 0, 30, 60, 90, 120)


@rrpn("Python:ProposalLayer", when=from_module("rproposal_layer"))
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    feat_stride: Count,
    scales: Sequence[float] = (8, 16, 32),
) -> list[Tensor]:
    """A region is a picture's index, a centre, a height, a width and an angle."""
    sizes = proposals.anchor_sizes(16, _RATIOS, scales).repeat(len(_ANGLES), 0)
    objectness, table = proposals.by_anchor(layer, scores, deltas, len(sizes), 5)
    shift, growth, turn = split(table, [2, 2, 1], -1)
    centres = shift * sizes + (yolo.cell_positions(*scores.dims[2:]) * feat_stride + 7)
    sides = resampling.mirror(op.Exp(growth) * sizes, 3)
    angles = turn * (180 / math.pi) + np.resize(_ANGLES, (len(sizes), 1))
    angles = angles + (cast(angles < -45) - cast(angles > 135)) * 180
    found = Proposals(flatten(concat([centres, sides, angles], 3), 1, 3), objectness)
    shortest = flatten(reduce("Min", sides, [3]))
    found = found.without(shortest < proposals.info(image_info, 2) * 16).best(6000)
    ranked = flatten(found.scores, 0)
    kept = rotated.suppress(flatten(found.boxes, 0, 2), ranked > LOWEST, 0.7, 300)
    return [*split(listed(flatten(found.table(), 0, 2), kept), [6, 1], 1)][: layer.top_count]


@rrpn("RotateROIPooling", params="rotate_pooling_param")
def roi_pooling(
    x: Tensor,
    rois: Tensor,
    image_info: Tensor,
    *,
    pooled_h: Count,
    pooled_w: Count,
    spatial_scale: float = 1.0,
) -> Tensor:
    """Each bin takes the largest of 0 and the pixels whose centres it holds."""
    _, channels, height, width = nchw(x)
    current().reserve(pooled_h, pooled_w)
    images, boxes, angle = split(reshape(rois, [rois.dims[0], 6]), [1, 4, 1], 1)
    centre_x, centre_y, tall, wide = split(boxes * spatial_scale, [1] * 4, 1)
    tall, wide = tall / float(pooled_h), wide / float(pooled_w)
    down, across = np.indices((pooled_h, pooled_w)).reshape(2, -1)

    def corner(right: int, below: int) -> tuple[Tensor, Tensor]:
        steps = across + right - pooled_w / 2, down + below - pooled_h / 2
        dx, dy = rotated.turned(wide * steps[0], tall * steps[1], angle)
        return centre_x + dx, centre_y + dy

    def span(places: Sequence[Tensor], field: int, size: Dim) -> tuple[Tensor, Tensor]:
        last = op.Min(op.Floor(proposals.info(image_info, field) * spatial_scale), cast([size])) - 1
        low, high = (regions.rounded(pick(*places)) for pick in (op.Min, op.Max))
        return op.Relu(low), op.Min(high, last)

    xs, ys = zip(*(corner(*step) for step in np.ndindex(2, 2)), strict=True)
    (left, right), (top, bottom) = span(xs, 1, width), span(ys, 0, height)
    pixels = flatten(transpose(x, 0, 2, 3, 1), 0, 3)

    def visit(row: Tensor, column: Tensor, best: Tensor) -> Tensor:
        row, column = top + row, left + column
        u, v = rotated.turned(column - xs[0], row - ys[0], -angle)
        inside = ~((row > bottom) | (column > right) | (u < 0) | (v < 0)) & (u < wide) & (v < tall)
        index = (cast(images, INT64) * height + cast(row, INT64)) * width + cast(column, INT64)
        values = op.Gather(pixels, op.Where(inside, index, 0))
        return op.Max(best, values * unsqueeze(cast(inside), 2))

    zeros = expand(0.0, [rois.dims[0], pooled_h * pooled_w, channels])
    best = regions.over_samples(bottom - top + 1, right - left + 1, zeros, visit)
    return reshape(transpose(best, 0, 2, 1), [rois.dims[0], channels, pooled_h, pooled_w])
