"""Enlarge a map. BVLC has no such layer, but the forks of the YOLO ports agree on this one."""

from ortops.converter.frontends.blocks.resampling import repeat_pixels
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError


@caffe_layer("Upsample")
def upsample(
    x: Tensor,
    *,
    scale: float | None = None,
    scale_h: Count | None = None,
    scale_w: Count | None = None,
) -> Tensor:
    if scale is not None and (scale < 1 or scale % 1):
        raise ConversionError(f"scale must be a whole number from 1 up, not {scale}")
    rows, columns = scale_h or scale, scale_w or scale
    if not (rows and columns):
        raise ConversionError("with one bottom it takes a scale, and forks differ without one")
    return repeat_pixels(x, rows, columns)
