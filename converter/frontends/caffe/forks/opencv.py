"""The layers and fields that OpenCV 4's Caffe reader added. opencv_detection.py has the rest."""

import functools
import math
from collections.abc import Callable
from typing import Literal

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.blocks.resampling import (
    channels_to_pixels,
    interpolate_at,
    pixels_to_channels,
    unpool,
)
from ortops.converter.frontends.caffe.definition import ANY_BLOCK
from ortops.converter.frontends.caffe.layers.activations import prelu
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues, never
from ortops.converter.frontends.common.parameters import Amount, Count, Positive
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Dim, Tensor, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    nchw,
    reduce,
    reshape,
)
from ortops.errors import ConversionError

opencv = caffe_layer.dialect("opencv")

# OpenCV reads a layer's fields from any block, whatever its name.
opencv_layer = functools.partial(opencv, params=ANY_BLOCK)


def _gelu_approximation(x: Tensor) -> Tensor:
    return x * (op.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5


_AS_IN_ONNX = (
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Floor"),
    *("Identity", "Reciprocal", "Round", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt"),
    "Tan",
)
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(op, name) for name in _AS_IN_ONNX},
    "Gelu": lambda x: x * (op.Erf(x * math.sqrt(0.5)) + 1) * 0.5,
    "GeluApproximation": _gelu_approximation,
    "HardSwish": lambda x: x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    "Not": lambda x: op.Floor(1 - x),
}


@opencv_layer(*_FUNCTIONS)
def function(layer: LayerContext, x: Tensor) -> Tensor:
    return _FUNCTIONS[layer.record.type](x)


@opencv_layer("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """MobileNet-YOLO's layer is the same."""
    return op.HardSigmoid(x, alpha=alpha, beta=beta)


@opencv_layer("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701, lambda_: float | None = None
) -> Tensor:
    """py-RFCN-priv's SeLu is the same, and calls the gain lambda."""
    return op.Selu(x, alpha=alpha, gamma=gamma if lambda_ is None else lambda_)


@opencv_layer("Celu")
def celu(x: Tensor, *, alpha: Positive = 1.0) -> Tensor:
    return op.Elu(x / alpha) * alpha


@opencv_layer("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.ThresholdedRelu(x, alpha=alpha)


@opencv_layer("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return op.Shrink(x, bias=bias, lambd=lambd)


def _has_bounds(clues: Clues) -> str | None:
    return "min_value or max_value" if clues.record.has("min_value", "max_value") else None


@opencv_layer("ReLU6", when=_has_bounds)
def clip(x: Tensor, *, min_value: float = 0.0, max_value: float = 6.0) -> Tensor:
    return activations.clip(x, min_value, max_value)


@opencv_layer("ChannelsPReLU")
def channels_prelu(layer: LayerContext, x: Tensor) -> Tensor:
    return prelu(layer, x, channel_shared=[*map(math.prod, layer.stored_shapes)] == [1])


@opencv_layer("Shift")
def shift(layer: LayerContext, x: Tensor) -> Tensor:
    """Its blob spans as many leading axes as it has values for. The batch is one of them."""
    count = math.prod(layer.stored_shapes[0]) if layer.stored_shapes else x.fixed(1)
    sizes = [size or 1 for size in x.sizes]
    axes = next((n for n in range(1, x.rank + 1) if math.prod(sizes[:n]) == count), None)
    if axes is None:
        raise ConversionError(f"its {count} values do not span the first axes of {x.shape}")
    values = layer.weights(*(layer.stored_shapes or [(count,)])[0])
    return x + values.reshape(*sizes[:axes], *[1] * (x.rank - axes))


@opencv_layer("Softmax")
def softmax(x: Tensor, *, axis: int = 1, log_softmax: bool = False) -> Tensor:
    return (op.LogSoftmax if log_softmax else op.Softmax)(x, axis=x.axis(axis))


@opencv_layer("NormalizeBBox", ignore="channel_shared scale_filler")
def normalize(
    layer: LayerContext,
    x: Tensor,
    *,
    p: Positive = 2.0,
    eps: float = 1e-10,
    across_spatial: bool = True,
) -> Tensor:
    axes = range(1, x.rank) if across_spatial else [x.axis(1)]
    y = x * (reduce("Sum", abs(x) ** p, axes) + eps) ** (-1 / p)
    for shape in layer.stored_shapes[:1]:
        y = y * layer.weights(*shape).reshape(-1, *[1] * (x.rank - 2))
    return y


@opencv_layer("Const")
def constant(layer: LayerContext) -> Array:
    if not layer.stored_shapes:
        raise ConversionError("it needs a blob, in the weights file or in the definition")
    return layer.weights(*layer.stored_shapes[0])


@opencv_layer("InstanceNormalization")
def instance_norm(x: Tensor, gain: Tensor, shift: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    vectors = (reshape(vector, [x.fixed(1)]) for vector in (gain, shift))
    return op.InstanceNormalization(x, *vectors, epsilon=epsilon)


@opencv_layer("CumSum")
def running_sum(
    x: Tensor, *, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return op.CumSum(x, x.axis(axis), exclusive=int(exclusive), reverse=int(reverse))


@opencv_layer("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: Count, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return channels_to_pixels(x, blocksize, mode)


@opencv_layer("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: Count) -> Tensor:
    return pixels_to_channels(x, blocksize)


@opencv_layer("MaxUnpool")
def max_unpool(
    x: Tensor,
    mask: Tensor,
    like: Tensor | None = None,
    *,
    pool_k_h: Count,
    pool_k_w: Count,
    pool_pad_h: Amount,
    pool_pad_w: Amount,
    pool_stride_h: Count,
    pool_stride_w: Count,
) -> Tensor:
    if like is not None:
        return unpool(x, mask, *nchw(like)[2:])
    height = (nchw(x)[2] - 1) * pool_stride_h + (pool_k_h - 2 * pool_pad_h)
    return unpool(x, mask, height, (x.dims[3] - 1) * pool_stride_w + (pool_k_w - 2 * pool_pad_w))


@opencv_layer("Resize")
def resize(
    x: Tensor,
    like: Tensor | None = None,
    *,
    interpolation: Literal["nearest", "bilinear", "opencv_linear"],
    height: Amount = 0,
    width: Amount = 0,
    zoom_factor: float = 0.0,
    zoom_factor_x: float = 0.0,
    zoom_factor_y: float = 0.0,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    centred = half_pixel_centers or interpolation == "opencv_linear"
    zooms = zoom_factor_y or zoom_factor, zoom_factor_x or zoom_factor
    for axis, given, zoom in zip((2, 3), (height, width), zooms, strict=True):
        old = nchw(x)[axis]
        new = nchw(like)[axis] if like is not None else _zoomed(old, zoom) if zoom > 0 else given
        require(new, 1, "it needs height and width, a zoom_factor, or a second bottom")
        last, index = cast([old - 1]), cast(arange(new))
        step = last / op.Max(cast([new - 1]), 1.0) if align_corners else cast([old]) / cast([new])
        if interpolation == "nearest":
            places = (index + 0.5 * centred) * step + 0.5 * align_corners
            x = op.Gather(x, cast(op.Min(op.Floor(places), last), INT64), axis=axis)
        else:
            places = op.Relu((index + 0.5) * step - 0.5) if centred else index * step
            x = interpolate_at(x, axis, op.Min(places, last))
    return x


def _zoomed(size: Dim, zoom: float) -> Dim:
    if zoom % 1 == 0:
        return size * int(zoom)
    return int(size * zoom) if isinstance(size, int) else cast(cast(size) * zoom, INT64)


def _has_only_a_factor(clues: Clues) -> str | None:
    sized = clues.record.has("height", "width") or len(clues.record.inputs) > 1
    return "a Resample by a factor" if clues.record.has("factor") and not sized else None


@opencv_layer("Resample", ignore="antialias", when=_has_only_a_factor)
def resample(
    x: Tensor,
    like: Tensor | None = None,
    *,
    type: Literal["NEAREST", "LINEAR"],
    height: Amount = 0,
    width: Amount = 0,
    factor: float = 0.0,
) -> Tensor:
    """Unlike FlowNet's own, it keeps the first pixels aligned, and never smooths."""
    if factor and factor != 1 and (type == "LINEAR" or factor < 1):
        raise ConversionError("a factor goes only with NEAREST, and must enlarge")
    kind: Literal["nearest", "bilinear"] = "nearest" if type == "NEAREST" else "bilinear"
    return resize(x, like, interpolation=kind, height=height, width=width, zoom_factor=factor)


@opencv_layer(
    "DataAugmentation",
    ignore="recompute_mean augment_during_test crop_height crop_width",
    when=never,
)
def subtract_own_mean(layer: LayerContext, x: Tensor, *, mean_per_pixel: bool = False) -> Tensor:
    """Unlike FlowNet's own, it always starts the mean afresh."""
    nchw(x)
    for shape in layer.stored_shapes:
        layer.weights(*shape)
    return x - reduce("Mean", x, [0] if mean_per_pixel else [0, 2, 3])
