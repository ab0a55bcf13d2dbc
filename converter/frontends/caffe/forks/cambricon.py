"""Cambricon/caffe: Detectron's ROIAlign, a mean of bilinear samples. sampling_ratio shows it."""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.shapes import INT64, cast, narrow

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
