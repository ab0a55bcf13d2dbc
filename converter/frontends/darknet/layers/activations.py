"""Darknet's activations, and the sections that only apply one."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.blocks.convolution import convolve, per_group
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Unsupported, one_of
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.tree import Tree
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.shapes import (
    flatten,
    reduce,
    reshape,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


def _outer_slope(x: Tensor, low: float, high: float, inner: float, outer: float) -> Tensor:
    """A line of slope `inner` between two bounds, and `outer` beyond them."""
    return activations.clip(x, low, high) * (inner - outer) + x * outer


def _stair(x: Tensor) -> Tensor:
    steps = op.Floor(x * 0.5)
    return steps + op.Relu(x - steps * 2 - 1)


def _share(x: Tensor) -> Tensor:
    return x / (reduce("Sum", x, [1]) + 1e-4)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": op.Relu,
    "relu6": lambda x: activations.clip(x, 0, 6),
    "leaky": lambda x: activations.leaky(x, 0.1),
    "revleaky": lambda x: activations.leaky(x, 0.1),
    "relie": lambda x: activations.leaky(x, 0.01),
    "ramp": lambda x: op.Relu(x) + x * 0.1,
    "logistic": op.Sigmoid,
    "loggy": lambda x: op.Sigmoid(x) * 2 - 1,
    "tanh": op.Tanh,
    "elu": op.Elu,
    "selu": lambda x: op.Selu(x, alpha=1.6732, gamma=1.0507),
    "gelu": lambda x: x * 0.5 * (op.Tanh(x * (x * x * 0.035677 + 0.797885)) + 1),
    "swish": activations.swish,
    "mish": activations.mish,
    "hard_mish": lambda x: x * op.HardSigmoid(x, alpha=0.5, beta=1.0),
    "hardtan": lambda x: activations.clip(x, -1, 1),
    "lhtan": lambda x: _outer_slope(x, 0, 1, 1, 0.001),
    "plse": lambda x: _outer_slope(x, -4, 4, 0.125, 0.01) + 0.5,
    "stair": _stair,
    "normalize_channels": lambda x: _share(op.Relu(x)),
    "normalize_channels_softmax": lambda x: _share(op.Exp(x)),
    "normalize_channels_softmax_maxval": lambda x: _share(op.Exp(x - reduce("Max", x, [1]))),
}
Activation = Annotated[str, one_of(ACTIVATIONS)]


def as_map(x: Tensor) -> Tensor:
    """View a layer's output as the next layer does: a vector is a map of 1x1."""
    if x.rank == 3:
        raise ConversionError("it reads a detection head's output; put a [route] before it")
    return unsqueeze(x, 2, 3) if x.rank == 2 else x


@darknet_layer("activation")
def activate(x: Tensor, *, activation: Activation = "linear") -> Tensor:
    return ACTIVATIONS[activation](x)


@darknet_layer("dropout", ignore="probability dropblock dropblock_size_rel dropblock_size_abs")
@darknet_layer("cost", role="loss", ignore="type scale ratio noobj thresh")
@darknet_layer(
    "contrastive",
    role="loss",
    ignore="classes temperature yolo_layer cls_normalizer max_delta contrastive_neg_max",
)
@darknet_layer("empty", "silence")
def unchanged(x: Tensor) -> Tensor:
    return x


@darknet_layer("softmax", "soft", ignore="noloss")
def softmax(
    layer: LayerContext,
    x: Tensor,
    *,
    groups: Count = 1,
    temperature: float = 1.0,
    tree: str | None = None,
    spatial: Unsupported = False,
) -> Tensor:
    if not temperature:
        raise ConversionError("temperature must not be 0")
    x = flatten(x) / temperature
    if tree:
        return Tree.read(tree, layer, x.fixed(1)).softmax(x)
    if groups == 1:
        return op.Softmax(x)
    batch, count = x.dims
    run = per_group(count, groups) if isinstance(count, int) else count // groups
    return reshape(op.Softmax(reshape(x, [batch, groups, run])), x.dims)


@darknet_layer("normalization", "lrn")
def normalization(
    x: Tensor,
    *,
    size: Count = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    kappa: float = 1.0,
) -> Tensor:
    x = as_map(x)
    current().reserve(channels := x.fixed(1), channels)
    own, other = np.ogrid[:channels, :channels]
    band = (other >= own - (size - 1) // 2) & (other <= own + size // 2)
    # Darknet's running sum never adds channel size / 2, yet takes it out again.
    weights = (band.astype(np.float32) - (other == size // 2)) * np.float32(alpha)
    sums = convolve(x * x, weights[..., None, None], np.full(channels, kappa), Window.square(1))
    return x * op.Pow(sums, -beta)
