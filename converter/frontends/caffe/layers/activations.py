"""Layers that map each value on its own."""

import math

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.caffe.messages import Filler, filled
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import cast
from ortops.errors import ConversionError


@caffe_layer("ReLU")
def relu(x: Tensor, *, negative_slope: float = 0.0) -> Tensor:
    return activations.leaky(x, negative_slope)


@caffe_layer("ReLU6", params="relu6_param relu_param")
def relu6(x: Tensor, *, negative_slope: float = 0.0, threshold: float = 6.0) -> Tensor:
    if negative_slope:
        return op.Min(activations.leaky(x, negative_slope), threshold)
    return activations.clip(x, 0, threshold)


@caffe_layer("PReLU")
def prelu(
    layer: LayerContext, x: Tensor, *, channel_shared: bool = False, filler: Filler | None = None
) -> Tensor:
    slopes = layer.weights(1 if channel_shared else x.fixed(1), default=filled(filler))
    return op.PRelu(x, slopes.reshape(-1, *[1] * (x.rank - 2)))


@caffe_layer("ELU")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.Elu(x, alpha=alpha)


@caffe_layer("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return op.Sigmoid(x)


@caffe_layer("TanH")
def tanh(x: Tensor) -> Tensor:
    return op.Tanh(x)


@caffe_layer("AbsVal")
def absolute(x: Tensor) -> Tensor:
    return op.Abs(x)


@caffe_layer("BNLL")
def bnll(x: Tensor) -> Tensor:
    return op.Relu(x) + op.Softplus(-op.Abs(x))  # OpenCV 5's Softplus overflows


@caffe_layer("Swish")
def swish(x: Tensor, *, beta: float = 1.0) -> Tensor:
    return activations.swish(x, beta)


@caffe_layer("Mish")
def mish(x: Tensor) -> Tensor:
    return activations.mish(x)


@caffe_layer("Clip")
def clip(x: Tensor, *, min: float, max: float) -> Tensor:
    return activations.clip(x, min, max)


@caffe_layer("Threshold")
def threshold(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return cast(x > threshold)


@caffe_layer("Power")
def power(x: Tensor, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Tensor:
    inner = x * scale + shift
    return inner if power == 1 else op.Pow(inner, power)


def _log_of(base: float) -> float:
    if base != -1 and base <= 0:
        raise ConversionError(f"base must be positive, or -1 for e, not {base}")
    return 1.0 if base == -1 else math.log(base)


@caffe_layer("Exp")
def exp(x: Tensor, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0) -> Tensor:
    return op.Exp((x * scale + shift) * _log_of(base))


@caffe_layer("Log")
def log(x: Tensor, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0) -> Tensor:
    return op.Log(x * scale + shift) / _log_of(base)


@caffe_layer("Dropout", ignore="random_seed sqrt_scale")
def dropout(x: Tensor, *, dropout_ratio: float = 0.5, scale_train: bool = True) -> Tensor:
    return x if scale_train else x * (1 - dropout_ratio)
