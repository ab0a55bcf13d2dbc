"""hszhao/PSPNet, which joins DeepLab's Interp to the BN of yjxiong/caffe."""

from dataclasses import dataclass

from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
)
from ortops.converter.frontends.blocks.resampling import (
    bilinear,
)
from ortops.converter.frontends.caffe.forks.caffemex import has_decay
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor
from ortops.converter.graph.shapes import (
    check_joinable,
    narrow,
    nchw,
)
from ortops.errors import ConversionError

pspnet = caffe_layer.dialect("pspnet")


def has_four_blobs(clues: Clues) -> str | None:
    record, stored = clues.record, clues.stored_shapes
    if record.has("bn_mode", "moving_average") or has_decay(clues):
        return None
    written = record.has("slope_filler", "frozen") or len(record.fields.get("param", ())) == 4
    return "a BN with four blobs" if (len(stored) == 4 if stored else written) else None


@pspnet(
    "BN",
    ignore="momentum frozen slope_filler bias_filler scale_filler shift_filler",
    when=has_four_blobs,
)
def bn(layer: LayerContext, x: Tensor, *, eps: float = 1e-5) -> Tensor:
    gain, shift, mean, variance = (layer.weights(x.fixed(1)) for _ in range(4))
    return batch_norm(x, mean, variance, eps, gain, shift)


@dataclass(frozen=True)
class Interp:
    height: Amount = 0
    width: Amount = 0
    zoom_factor: Count | None = None
    shrink_factor: Count | None = None
    pad_beg: int = 0
    pad_end: int = 0

    def scaled(self, size: Dim) -> Dim:
        return (size - 1) // (self.shrink_factor or 1) * (self.zoom_factor or 1) + 1


@pspnet("Interp", ignore="use_blob_size")
def interpolate(
    layer: LayerContext, x: Tensor, like: Tensor | None = None, *, fields: Interp
) -> Tensor:
    start, end = fields.pad_beg, fields.pad_end
    if start > 0 or end > 0:
        raise ConversionError("pad_beg and pad_end can only crop, so they must not be positive")
    sizes = [size + start + end for size in nchw(x)[2:]]
    if start or end:
        x = narrow(narrow(x, 2, -start, sizes[0]), 3, -start, sizes[1])
    if like is not None:
        sizes = list(nchw(like)[2:])
    elif fields.height and fields.width and bool(fields.zoom_factor) == bool(fields.shrink_factor):
        layer.ties_size(x)
        sizes = [fields.height, fields.width]
    elif fields.zoom_factor or fields.shrink_factor:
        sizes = [fields.scaled(size) for size in sizes]
    else:
        raise ConversionError("it needs height and width, a zoom_factor or a shrink_factor")
    return bilinear(x, *sizes, align_corners=True)


@pspnet("SpatialProduct")
def spatial_product(x: Tensor, gate: Tensor) -> Tensor:
    check_joinable([narrow(x, 1, 0, 1), gate])
    return x * gate
