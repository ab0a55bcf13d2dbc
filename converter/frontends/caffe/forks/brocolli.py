"""inisis/caffe, for which brocolli converts PyTorch's nets. Its hard activations are OpenCV's."""

from enum import Enum

from ortops.converter.frontends.blocks.resampling import (
    channels_to_pixels,
    repeat_pixels,
)
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    flatten,
    nchw,
    pad,
    unsqueeze,
)
from ortops.errors import ConversionError

brocolli = caffe_layer.dialect("brocolli")

Border = Enum("Border", "CONSTANT REPLICATE REFLECT", start=0)


@brocolli("PixelShuffle", params="pixelshuffle_param")
def pixel_shuffle(x: Tensor, *, upscale_factor: Count) -> Tensor:
    return channels_to_pixels(x, upscale_factor, "CRD")


@brocolli("Pad")
def add_border(
    x: Tensor,
    *,
    pad_type: Border = Border.CONSTANT,
    pad_u: Amount = 0,
    pad_d: Amount = 0,
    pad_l: Amount = 0,
    pad_r: Amount = 0,
    pad_value: float = 0.0,
) -> Tensor:
    batch, channels, height, width = nchw(x)
    if pad_type is Border.CONSTANT:
        return pad(x, [pad_u, pad_l], [pad_d, pad_r], pad_value)
    if pad_type is Border.REFLECT:
        for size, widest in ((height, max(pad_u, pad_d)), (width, max(pad_l, pad_r))):
            require(size, widest + 1, f"its input {x.shape} is too small to reflect {widest}")
    mode = "reflect" if pad_type is Border.REFLECT else "edge"
    padded = op.Pad(x, [0, 0, pad_u, pad_l, 0, 0, pad_d, pad_r], mode=mode)
    return padded.shaped([batch, channels, height + pad_u + pad_d, width + pad_l + pad_r])


@brocolli("Unsqueeze")
def add_axis(x: Tensor, *, dim: int) -> Tensor:
    if not -x.rank - 1 <= dim <= x.rank:
        raise ConversionError(f"dim {dim} lies outside its input {x.shape}")
    return unsqueeze(x, dim % (x.rank + 1))


@brocolli("Upsample", when=lambda clues: "the field dims_num" * clues.record.has("dims_num"))
def upsample(x: Tensor, *, scale: Count = 1, dims_num: int = 4) -> Tensor:
    if dims_num != x.rank or dims_num not in (3, 4):
        raise ConversionError(f"dims_num must be 3 or 4, and count the axes of {x.shape}")
    if dims_num == 4:
        return repeat_pixels(x, scale, scale)
    return flatten(repeat_pixels(unsqueeze(x, 2), 1, scale), 2)
