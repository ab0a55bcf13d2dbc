"""Sections with weights. Each reads them in the order of the file."""

import math
from collections.abc import Sequence

from ortops.converter.frontends.blocks.convolution import (
    unfold,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet import cfg
from ortops.converter.frontends.darknet.filters import (
    Dense,
    Filters,
    kernel_shape,
    normalized,
    read_statistics,
)
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.layers.spatial import blur, strides_of
from ortops.converter.frontends.darknet.weights import stream_of
from ortops.converter.graph import Tensor, op, shapes
from ortops.converter.graph.shapes import (
    cast,
    expand,
    flatten,
    reshape,
    transpose,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


def _shared(layer: LayerContext, reference: int, shape: Sequence[int], normalize: bool) -> Filters:
    records = layer.definition.layers
    owner = cfg.referenced(records[: records.index(layer.record)], reference)
    blobs = layer.lowering.layers[owner].blobs
    if [blob.size for blob in blobs] != [shape[0]] * (1 + 3 * normalize) + [math.prod(shape)]:
        raise ConversionError(f"share_index={reference} names a layer with other weights")
    bias, *statistics, stored = blobs
    return Filters(bias, statistics, (stored.T if stored.ndim == 2 else stored).reshape(shape))


def window_of(
    size: int, strides: Sequence[int], pad: bool, padding: int, dilation: int = 1
) -> Window:
    padding, dilation = size // 2 if pad else padding, dilation if size > 1 else 1
    if dilation > 1 and 2 * padding != size - 1:  # it sizes the output as if without dilation
        raise ConversionError("with dilation, Darknet is coherent only at an odd size with pad=1")
    return Window([size] * 2, strides, [padding * dilation] * 2, dilations=[dilation] * 2)


def signs(x: Tensor) -> Tensor:
    return cast(x > 0) * 2 - 1


def _is_joined(layer: LayerContext) -> bool:
    joins = ("route", "shortcut", "scale_channels", "sam")
    readers = (record for record in layer.definition.layers if record.type in joins)
    return any(blob.producer is layer.record for record in readers for blob in record.inputs)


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
    binary: bool = False,
    xnor: bool = False,
    bin_output: bool = False,
    coordconv: Unsupported = False,
) -> Tensor:
    x, normalize = as_map(x), batch_normalize or cbn
    shape = kernel_shape(x.fixed(1), filters, size, groups or 1)
    if share_index is None:
        weights = Filters.read(layer, shape, normalize, flipped)
    else:
        weights = _shared(layer, share_index, shape, normalize)
    strides = strides_of(stride, stride_y, stride_x)
    window = window_of(size, [1, 1] if antialiasing else strides, pad, padding, dilation)
    if xnor:
        if groups > 1 or antialiasing or max(window.dilations) > 1 or strides[0] != strides[1]:
            raise ConversionError(
                "with xnor, Darknet is coherent only without groups, dilation, antialiasing "
                "and unequal strides"
            )
        # Its bit kernels have no zero, so the padding counts as -1.
        x = signs(shapes.pad(x, window.before, window.after))
        window = Window(window.kernel, window.strides)
        if bin_output and not _is_joined(layer):
            activation = "linear"
    y = ACTIVATIONS[activation]((weights.binarized() if binary or xnor else weights)(x, window))
    return blur(y, antialiasing, strides) if antialiasing else y


def flat_input(layer: LayerContext, x: Tensor) -> tuple[Tensor, int]:
    """Return a dense layer's input as rows, and their length."""
    layer.ties_size(x, slice(1, None))
    return flatten(x), math.prod(layer.declared_sizes())


@darknet_layer("connected", "conn")
def connected(
    layer: LayerContext,
    x: Tensor,
    *,
    output: Count = 1,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
) -> Tensor:
    x, inputs = flat_input(layer, x)
    return ACTIVATIONS[activation](Dense.read(layer, inputs, output, batch_normalize)(x))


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
    stream = stream_of(layer)
    bias = layer.weights(x.fixed(1)) if stream is None or stream.batchnorm_bias else 0.0
    return normalized(x, bias, read_statistics(layer, x.fixed(1)))


@darknet_layer("implicit", ignore="mean std")
def implicit(layer: LayerContext, x: Tensor, *, filters: Count = 128, atoms: Count = 1) -> Tensor:
    return expand(layer.weights(filters, atoms, 1), [x.dims[0], filters, atoms, 1])
