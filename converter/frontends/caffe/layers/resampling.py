"""The forks' layers that enlarge or shrink a map."""

from ortops.converter.frontends.blocks.resampling import bilinear, repeat_pixels
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    check_joinable,
    expand,
    flatten,
    narrow,
    nchw,
    reshape,
)
from ortops.errors import ConversionError


@caffe_layer("Upsample")
def upsample(
    layer: LayerContext,
    x: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    scale_h: Count | None = None,
    scale_w: Count | None = None,
    pad_out_h: bool = False,
    pad_out_w: bool = False,
    upsample_h: Count | None = None,
    upsample_w: Count | None = None,
) -> Tensor:
    """Nearest neighbour with one bottom; with a pooling mask as the second, SegNet's unpooling."""
    batch, channels, height, width = nchw(x)
    if scale is not None and (scale < 1 or scale % 1):
        raise ConversionError(f"scale must be a whole number from 1 up, not {scale}")
    rows, columns = scale_h or int(scale or 2), scale_w or int(scale or 2)
    if mask is None:
        if not (scale or (scale_h and scale_w)) or upsample_h or pad_out_h or pad_out_w:
            raise ConversionError("with one bottom it takes a scale, and forks differ without one")
        return repeat_pixels(x, rows, columns)
    check_joinable([x, mask])
    if upsample_h and upsample_w:
        layer.ties_size(x)
        height, width = upsample_h, upsample_w
    else:
        height, width = height * rows - pad_out_h, width * columns - pad_out_w
    planes = expand(0.0, [batch, channels, height * width])
    planes = op.ScatterElements(planes, cast(flatten(mask, 2), INT64), flatten(x, 2), axis=2)
    return reshape(planes, [batch, channels, height, width])


@caffe_layer("Interp", ignore="use_blob_size")
def interpolate(
    layer: LayerContext,
    x: Tensor,
    like: Tensor | None = None,
    *,
    height: Amount = 0,
    width: Amount = 0,
    zoom_factor: Count | None = None,
    shrink_factor: Count | None = None,
    pad_beg: int = 0,
    pad_end: int = 0,
) -> Tensor:
    if pad_beg > 0 or pad_end > 0:
        raise ConversionError("pad_beg and pad_end can only crop, so they must not be positive")
    sizes = [size + pad_beg + pad_end for size in nchw(x)[2:]]
    if pad_beg or pad_end:
        x = narrow(narrow(x, 2, -pad_beg, sizes[0]), 3, -pad_beg, sizes[1])
    if like is not None:
        sizes = list(nchw(like)[2:])
    elif height and width and bool(zoom_factor) == bool(shrink_factor):
        layer.ties_size(x)
        sizes = [height, width]
    elif zoom_factor or shrink_factor:
        sizes = [(size - 1) // (shrink_factor or 1) * (zoom_factor or 1) + 1 for size in sizes]
    else:
        raise ConversionError("it needs height and width, a zoom_factor or a shrink_factor")
    return bilinear(x, *sizes, align_corners=True)
