"""Sections with weights. Each reads them in the order of the file."""

import math
from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
    convolve,
    deconvolve,
    per_group,
    unfold,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.common.weights import blank
from ortops.converter.frontends.darknet import cfg
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.layers.spatial import blur, strides_of
from ortops.converter.frontends.darknet.weights import DarknetWeights, Stream
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    expand,
    flatten,
    reshape,
    transpose,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

_EPSILON = 1e-5


def _stream(layer: LayerContext) -> Stream | None:
    weights = layer.lowering.weights
    return weights.stream if isinstance(weights, DarknetWeights) else None


def _zeros(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.float32(0), shape)


def _statistics(layer: LayerContext, count: int) -> list[Array]:
    """Read scale, mean and variance, which start as 1, 0 and 0 where the cfg skips them."""
    return [layer.weights(count, default=start) for start in (blank, _zeros, _zeros)]


def _normalized(x: Tensor, bias: Array | float, statistics: Sequence[Array]) -> Tensor:
    scale, mean, variance = statistics
    return batch_norm(x, mean, variance, _EPSILON, scale, bias)


def _shared_blobs(layer: LayerContext, reference: int, sizes: list[int]) -> list[Array]:
    records = layer.definition.layers
    owner = cfg.referenced(records[: records.index(layer.record)], reference)
    blobs = layer.lowering.layers[owner].blobs
    if [blob.size for blob in blobs] != sizes:
        raise ConversionError(f"share_index={reference} names a layer with other weights")
    return blobs


@darknet_layer(
    "convolutional",
    "conv",
    ignore="angle assisted_excitation dot grad_centr reverse rotate stretch stretch_sway sway",
)
def convolutional(
    layer: LayerContext,
    x: Tensor,
    *,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    stride_x: int = 0,
    stride_y: int = 0,
    groups: Amount = 1,
    dilation: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
    cbn: bool = False,
    antialiasing: Amount = 0,
    flipped: bool = False,
    share_index: int | None = None,
    binary: Unsupported = False,
    xnor: Unsupported = False,
    bin_output: Unsupported = False,
    coordconv: Unsupported = False,
) -> Tensor:
    x, groups, normalize = as_map(x), groups or 1, batch_normalize or cbn
    per_group(filters, groups)
    shape = (filters, per_group(x.fixed(1), groups), size, size)
    if share_index is None:
        bias = layer.weights(filters)
        statistics = _statistics(layer, filters) if normalize else []
        stored = layer.weights(*((math.prod(shape[1:]), filters) if flipped else shape))
    else:
        sizes = [filters] * (1 + 3 * normalize) + [math.prod(shape)]
        bias, *statistics, stored = _shared_blobs(layer, share_index, sizes)
    kernel = stored.T.reshape(shape) if stored.ndim == 2 else stored.reshape(shape)

    strides, dilation = strides_of(stride, stride_y, stride_x), dilation if size > 1 else 1
    padding = size // 2 if pad else padding
    if dilation > 1 and 2 * padding != size - 1:  # it sizes the output as if without dilation
        raise ConversionError("with dilation, Darknet is coherent only at an odd size with pad=1")
    pads = [padding * dilation] * 2
    window = Window([size] * 2, [1, 1] if antialiasing else strides, pads, pads, [dilation] * 2)
    y = convolve(x, kernel, None if normalize else bias, window, groups)
    y = ACTIVATIONS[activation](_normalized(y, bias, statistics) if normalize else y)
    return blur(y, antialiasing, strides) if antialiasing else y


@darknet_layer("deconvolutional", "deconv")
def deconvolutional(
    layer: LayerContext,
    x: Tensor,
    *,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
) -> Tensor:
    x, bias = as_map(x), layer.weights(filters)
    statistics = _statistics(layer, filters) if batch_normalize else []
    kernel = layer.weights(x.fixed(1), filters, size, size)
    window = Window.square(size, stride, size // 2 if pad else padding)
    y = deconvolve(x, kernel, None if statistics else bias, window)
    return ACTIVATIONS[activation](_normalized(y, bias, statistics) if statistics else y)


@darknet_layer("connected", "conn")
def connected(
    layer: LayerContext,
    x: Tensor,
    *,
    output: Count = 1,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
) -> Tensor:
    layer.ties_size(x, slice(1, None))
    inputs, stream = math.prod(layer.declared_sizes()), _stream(layer)
    transposed = stream is not None and stream.transposed
    bias = layer.weights(output)
    matrix = layer.weights(*((inputs, output) if transposed else (output, inputs)))
    if batch_normalize:
        y = op.Gemm(flatten(x), matrix, transB=int(not transposed))
        y = _normalized(y, bias, _statistics(layer, output))
    else:
        y = op.Gemm(flatten(x), matrix, bias, transB=int(not transposed))
    return ACTIVATIONS[activation](y)


@darknet_layer("local")
def local(
    layer: LayerContext,
    x: Tensor,
    *,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    pad: Amount = 0,
    activation: Activation = "logistic",
) -> Tensor:
    if pad and size != 2 * pad + 1:
        raise ConversionError(f"with pad={pad}, Darknet is coherent only at size={2 * pad + 1}")
    layer.ties_size(x := as_map(x))
    channels, *extent = [*layer.declared_sizes(), 1, 1][:3]
    height, width = (max(1, (side + 2 * pad - size) // stride + 1) for side in extent)
    cells, taps, batch = height * width, channels * size**2, x.dims[0]
    bias = layer.weights(filters, height, width)
    matrices = layer.weights(cells, filters, taps)
    patches = reshape(unfold(x, Window.square(size, stride, pad)), [batch, taps, cells])
    y = transpose(op.MatMul(matrices, transpose(patches, 2, 1, 0)), 2, 1, 0)
    return ACTIVATIONS[activation](reshape(y, [batch, filters, height, width]) + bias)


@darknet_layer("batchnorm")
def batchnorm(layer: LayerContext, x: Tensor) -> Tensor:
    stream = _stream(layer)
    bias = layer.weights(x.fixed(1)) if stream is None or stream.batchnorm_bias else 0.0
    return _normalized(x, bias, _statistics(layer, x.fixed(1)))


@darknet_layer("implicit", ignore="mean std")
def implicit(layer: LayerContext, x: Tensor, *, filters: Count = 128, atoms: Count = 1) -> Tensor:
    return expand(layer.weights(filters, atoms, 1), [x.dims[0], filters, atoms, 1])
