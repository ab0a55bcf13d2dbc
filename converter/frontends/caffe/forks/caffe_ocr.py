"""senlinuc/caffe_ocr, and CTPN's Caffe, from which it took Transpose, Reverse and Lstm."""

from collections.abc import Sequence

from ortops.converter import limits
from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
    convolve,
)
from ortops.converter.frontends.blocks.resampling import (
    mirror,
)
from ortops.converter.frontends.blocks.sequences import ctc_greedy_decode, lstm
from ortops.converter.frontends.caffe.layers.recurrent import lstm_loop
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    concat,
    expand,
    flatten,
    nchw,
    product,
    reshape,
    transpose,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

caffe_ocr = caffe_layer.dialect("caffe_ocr")


@caffe_ocr("Transpose")
def transpose_axes(x: Tensor, *, dim: Sequence[Amount]) -> Tensor:
    if sorted(dim) != list(range(x.rank)):
        raise ConversionError(f"dim {dim} must name each axis of {x.shape} once")
    return transpose(x, *dim)


@caffe_ocr("Reverse")
def reverse(x: Tensor, *, axis: Amount = 0) -> Tensor:
    return mirror(x, axis)


@caffe_ocr("ReverseTime", ignore="copy_remaining")
def reverse_time(x: Tensor, lengths: Tensor) -> Tensor:
    """What lies past a sequence's length is copied. Without copy_remaining it is undefined."""
    lengths = cast(reshape(lengths, [x.dims[x.axis(1)]]), INT64)
    return op.ReverseSequence(x, lengths, batch_axis=1, time_axis=0).shaped(x.dims)


@caffe_ocr("LSTM", params="lstm_param", ignore="weight_filler bias_filler clipping_threshold")
def lstm_over_time(
    layer: LayerContext,
    x: Tensor,
    flags: Tensor | None = None,
    *,
    num_output: Count,
    batch_size: Count = 1,
) -> Tensor:
    """The layer of junhyukoh/caffe-lstm has time and batch in one axis; the OCR forks part them."""
    x.axis(1)
    stored, rest = layer.stored_shapes, product(x.dims[1:])
    is_flat = x.rank == 2 or (x.sizes[1] != 1 and bool(stored) and stored[0][-1] == rest)
    if is_flat:
        x = reshape(x, [x.dims[0] // batch_size, batch_size, rest])
    x = flatten(x, 2)
    gates = 4 * num_output
    blobs = layer.weights(gates, x.fixed(2)), layer.weights(gates, num_output), layer.weights(gates)
    if flags is None:
        y = lstm(x, *blobs)
    else:
        terms = op.MatMul(x, blobs[0].T) + blobs[2]
        continues = cast(op.Abs(reshape(flags, [*x.dims[:2], 1])) > 0)
        y = lstm_loop(terms, continues, blobs[1].T, [expand(0.0, [x.dims[1], num_output])] * 2)[2]
    return flatten(y, 0, 2) if is_flat else y


@caffe_ocr("CTCGreedyDecoder", params="ctc_decoder_param")
def decode(x: Tensor, *, blank_index: int = 0, ctc_merge_repeated: bool = True) -> Tensor:
    return ctc_greedy_decode(x, blank_index, ctc_merge_repeated)[0]


_DENSE_TRAINING = (
    "Filter_Filler BN_Scaler_Filler BN_Bias_Filler use_dropout dropout_amount gpuIdx workspace_MB "
    "BC_ultra_space_efficient moving_average_fraction"
)
# The fork takes the first from its bottom, and always slides a 3x3 kernel by one.
_DENSE_UNREAD = (
    "initChannel pad_h pad_w conv_verticalStride conv_horizentalStride filter_H filter_W"
)


@caffe_ocr("DenseBlock", ignore=f"{_DENSE_TRAINING} {_DENSE_UNREAD}")
def dense_block(
    layer: LayerContext,
    x: Tensor,
    *,
    numTransition: Count = 40,
    growthRate: Count = 12,
    use_BC: bool = False,
) -> Tensor:
    """A whole block of DenseNet. Its blobs go by kind, and within a kind by step."""
    nchw(x)
    limits.check_parts(numTransition, "transitions")
    widths = [x.fixed(1) + step * growthRate for step in range(numTransition)]
    neck = [4 * growthRate] * numTransition

    def take(*kinds: Sequence[Sequence[int]]) -> list[tuple[Array, ...]]:
        blobs = [[layer.weights(*shape) for shape in kind] for kind in kinds]
        return list(zip(*blobs, strict=True))

    kernels = take([(growthRate, width, 3, 3) for width in (neck if use_BC else widths)])
    norms = take(*[[(width,) for width in widths]] * 4)
    if use_BC:
        squeezes = take([(4 * growthRate, width, 1, 1) for width in widths])
        neck_norms = take(*[[(width,) for width in neck]] * 4)
    count = layer.weights(1).item()
    factor = 1 / count if count else 0.0

    def unit(x: Tensor, norm: Sequence[Array], kernel: Array) -> Tensor:
        gain, shift, mean, variance = norm
        x = op.Relu(batch_norm(x, mean * factor, variance * factor, 1e-5, gain, shift))
        size = kernel.shape[2]  # a true convolution, so the kernel is mirrored
        return convolve(x, kernel[:, :, ::-1, ::-1], None, Window.square(size, 1, size // 2))

    for step in range(numTransition):
        if use_BC:
            y = unit(unit(x, norms[step], *squeezes[step]), neck_norms[step], *kernels[step])
        else:
            y = unit(x, norms[step], *kernels[step])
        x = concat([x, y], 1)
    return x
