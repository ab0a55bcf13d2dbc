"""happynear/caffe-windows, of FaceVerification, NormFace and AM-Softmax."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.blocks.convolution import (
    unfold,
)
from ortops.converter.frontends.blocks.resampling import (
    mirror,
)
from ortops.converter.frontends.caffe.layers.convolution import (
    Product,
    inner_product,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    flatten,
    nchw,
    reduce,
    reshape,
    transpose,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

happynear = caffe_layer.dialect("happynear")


@happynear("Flip")
def flip(x: Tensor, *, flip_width: bool = True, flip_height: bool = False) -> Tensor:
    nchw(x)
    x = mirror(x, 2) if flip_height else x
    return mirror(x, 3) if flip_width else x


@happynear("Insanity")
def insanity(x: Tensor, *, lb: float = 5.0, ub: float = 10.0) -> Tensor:
    """A randomized ReLU. A test net takes the mean of the slopes 1 / lb to 1 / ub."""
    if not 0 < lb < ub:
        raise ConversionError(f"it needs 0 < lb < ub, not {lb} and {ub}")
    return activations.leaky(x, math.log(ub / lb) / (ub - lb))


def _has_no_gain(clues: Clues) -> str | None:
    record = clues.record
    if record.has("normalize_type", "fix_gradient", "bp_norm"):
        return "its Normalize's fields"
    ssd = record.has("norm_param", "across_spatial", "channel_shared", "scale_filler", "eps")
    if clues.definition.weights_file and not (clues.stored_shapes or ssd or record.has("coeff")):
        return "a Normalize without weights"
    return None


@happynear(
    "Normalize",
    params="normalize_param norm_param",
    ignore="fix_gradient bp_norm",
    when=_has_no_gain,
)
def normalize(
    layer: LayerContext, x: Tensor, *, normalize_type: Literal["L1", "L2"] = "L2"
) -> list[Tensor]:
    x = unsqueeze(x, *range(x.rank, 4))
    is_certain = layer.record.has("normalize_param", "norm_param") or x.sizes[2:] == (1, 1)
    if not is_certain and happynear.name not in layer.options.dialect:
        raise ConversionError(
            "forks differ on a Normalize without weights: it takes each sample as a whole, or each "
            'pixel; say dialect="tsn" or dialect="happynear" (--dialect)'
        )
    norm = reduce("Sum", x * x if normalize_type == "L2" else op.Abs(x), [1]) + 1e-6
    norm = op.Sqrt(norm) if normalize_type == "L2" else norm
    return [x / norm, norm][: layer.top_count]


@dataclass(frozen=True)
class _UnitRows(Product):
    normalize: bool = False

    def learned(
        self, layer: LayerContext, shape: Sequence[int], filters: int
    ) -> tuple[Array, Array | None]:
        matrix, bias = super().learned(layer, shape, filters)
        if self.normalize and not layer.lowering.weights.are_blank:
            rows = matrix.reshape(filters, -1)
            matrix = (rows / np.sqrt(np.square(rows).sum(1, keepdims=True) + 1e-6)).reshape(shape)
        return matrix, bias


@happynear("InnerProduct")
def cosine_product(
    layer: LayerContext,
    x: Tensor,
    matrix: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    fields: _UnitRows,
) -> Tensor:
    """Its weights may be scaled to unit rows, or come as bottoms. Intel's toolbox has it too."""
    if matrix is None:
        return inner_product(layer, x, fields=fields)
    if fields.bias_term and bias is None:
        raise ConversionError("with the weights as a bottom, it needs the bias as another")
    rows, matrix = flatten(x, x.axis(fields.axis)), flatten(matrix)
    y = op.MatMul(rows, matrix if fields.transpose else transpose(matrix, 1, 0))
    return y + flatten(bias, 0) if fields.bias_term and bias is not None else y


@dataclass(frozen=True)
class _Distances(_UnitRows):
    distance_type: Literal["L1", "L2"] = "L2"


@happynear("InnerDistance", ignore="update_center_only")
def inner_distance(layer: LayerContext, x: Tensor, *, fields: _Distances) -> Tensor:
    """The distance to each row of its matrix; for L2, squared. It has no bias."""
    if fields.transpose:
        raise ConversionError("its fork does not implement transpose")
    rows = flatten(x, x.axis(fields.axis))
    shape = fields.filters, rows.fixed(-1)
    matrix, _ = replace(fields, bias_term=False).learned(layer, shape, fields.filters)
    gaps = unsqueeze(rows, rows.rank - 1) - matrix
    return reduce(
        "Sum", gaps * gaps if fields.distance_type == "L2" else abs(gaps), [-1], keep=False
    )


@happynear("ChannelScale", ignore="do_backward_feature do_backward_scale")
def channel_scale(
    x: Tensor, gain: Tensor, *, do_forward: bool = True, global_scale: Unsupported = False
) -> Tensor:
    """One gain for all the channels of a pixel."""
    return x * reshape(gain, [x.dims[0], 1, *x.dims[2:]]) if do_forward else x


@happynear("Local", ignore="weight_filler bias_filler")
def locally_connected(
    layer: LayerContext,
    x: Tensor,
    *,
    num_output: Count,
    kernel_size: Count,
    stride: Count = 1,
    pad: Amount = 0,
    bias_term: bool = True,
) -> Tensor:
    """A convolution with other weights at each position, as in DeepFace."""
    nchw(x)
    patches = unfold(x, Window.square(kernel_size, stride, pad))
    taps, height, width = (patches.fixed(axis) for axis in (1, 2, 3))
    kernels = layer.weights(num_output, 1, taps, height * width)[:, 0]
    y = op.MatMul(transpose(flatten(patches, 2), 2, 0, 1), kernels.transpose(2, 1, 0))
    y = transpose(y, 1, 2, 0)
    y = y + layer.weights(num_output, height * width) if bias_term else y
    return reshape(y, [x.dims[0], num_output, height, width])
