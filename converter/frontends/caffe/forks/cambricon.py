"""Cambricon/caffe: Detectron's ROIAlign, a mean of bilinear samples. sampling_ratio shows it."""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.shapes import INT64, cast, expand, narrow, nchw, split, transpose

cambricon = caffe_layer.dialect("cambricon")


@cambricon("ROIAlign", params="roi_align_param")
def roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    pooled_h: Count,
    pooled_w: Count,
    spatial_scale: float = 1.0,
    sampling_ratio: Amount = 0,
) -> Tensor:
    rows = regions.region_rows(rois)
    if current().opset >= 22:  # ONNX Runtime has no later RoiAlign
        return _mean_of_samples(x, rows, (pooled_h, pooled_w), spatial_scale, sampling_ratio)
    # Opset 16 moved the default by half a pixel.
    mode = {"coordinate_transformation_mode": "output_half_pixel"} if current().opset >= 16 else {}
    return op.RoiAlign(
        x,
        narrow(rows, 1, 1, 4),
        cast(op.Gather(rows, 0, axis=1), INT64),
        output_height=pooled_h,
        output_width=pooled_w,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
        **mode,
    )


def _mean_of_samples(
    x: Tensor, rois: Tensor, bins: tuple[int, int], scale: float, ratio: int
) -> Tensor:
    _, channels, *sizes = nchw(x)
    images, box = split(rois, [1, 4], 1)
    left, top, right, bottom = split(box * scale, [1] * 4, 1)
    starts, lengths = (top, left), (op.Max(bottom - top, 1.0), op.Max(right - left, 1.0))
    counts = [
        expand(float(ratio), top.dims) if ratio else op.Ceil(length / float(count))
        for length, count in zip(lengths, bins, strict=True)
    ]
    pixels = transpose(x, 0, 2, 3, 1)

    def taps(axis: int, index: Tensor) -> list[regions.Tap]:
        first = starts[axis] + (index + 0.5) * lengths[axis] / (counts[axis] * bins[axis])
        positions = regions.steps(first, lengths[axis], bins[axis], bins[axis])
        share = cast(index < counts[axis]) / counts[axis]
        found = regions.linear_taps(positions, sizes[axis], reach=1)
        return [regions.Tap(tap.pixel, tap.weight * share) for tap in found]

    def step(row: Tensor, column: Tensor, total: Tensor) -> Tensor:
        return total + regions.mixed(pixels, images, taps(0, row), taps(1, column))

    zeros = expand(0.0, [rois.dims[0], *bins, channels])
    return transpose(regions.over_samples(counts[0], counts[1], zeros, step), 0, 3, 1, 2)
