"""Layers that multiply by a learned matrix."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ortops.converter.frontends.blocks.convolution import (
    convolve,
    deconvolve,
    per_group,
    unfold,
)
from ortops.converter.frontends.caffe.messages import Filler, bias_filled, filled
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    check_joinable,
    expand,
    product,
    reshape,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Learned:
    """The fields of any layer with a matrix and a bias."""

    num_output: Count | None = None
    bias_term: bool = True
    axis: int = 1
    weight_filler: Filler | None = None
    bias_filler: Filler | None = None

    @property
    def filters(self) -> int:
        if self.num_output is None:
            raise ConversionError("num_output is missing")
        return self.num_output

    def learned(
        self, layer: LayerContext, shape: Sequence[int], filters: int
    ) -> tuple[Array, Array | None]:
        kernel = layer.weights(*shape, default=filled(self.weight_filler))
        if not self.bias_term:
            return kernel, None
        return kernel, layer.weights(filters, default=bias_filled(self.bias_filler))


@dataclass(frozen=True)
class Sliding:
    """The fields of any layer with a window."""

    kernel_size: Sequence[Count] = ()
    kernel_h: Count | None = None
    kernel_w: Count | None = None
    stride: Sequence[Count] = ()
    stride_h: Count | None = None
    stride_w: Count | None = None
    pad: Sequence[Amount] = ()
    pad_h: Amount | None = None
    pad_w: Amount | None = None

    def window(self, axes: int) -> Window:
        return Window(
            per_axis("kernel_size", axes, self.kernel_size, self.kernel_h, self.kernel_w, None),
            per_axis("stride", axes, self.stride, self.stride_h, self.stride_w, 1),
            per_axis("pad", axes, self.pad, self.pad_h, self.pad_w, 0),
        )


@dataclass(frozen=True)
class Geometry(Learned, Sliding):
    """The fields of `convolution_param`, which four layer types share."""

    dilation: Sequence[Count] = ()
    hole: Sequence[Count] = ()  # DeepLab's name for dilation
    dilation_h: Count | None = None  # as in the fork of Temporal Segment Networks
    dilation_w: Count | None = None
    group: Count = 1

    def window(self, axes: int) -> Window:
        dilation = self.dilation or self.hole
        dilations = per_axis("dilation", axes, dilation, self.dilation_h, self.dilation_w, 1)
        return replace(super().window(axes), dilations=dilations)


def per_axis(
    name: str,
    axes: int,
    values: Sequence[int],
    height: int | None,
    width: int | None,
    default: int | None,
) -> list[int]:
    """Read a size that is given once, once for each axis, or as `_h` and `_w`."""
    if height is not None or width is not None:
        if values or axes != 2 or (default != 0 and not (height and width)):
            raise ConversionError(f"give either {name} or, on two axes, both its _h and _w forms")
        return [height or 0, width or 0]
    if not values and default is not None:
        return [default] * axes
    if len(values) not in (1, axes):
        raise ConversionError(f"{name} needs one value or {axes}, not {len(values)}")
    return [*values] * (axes // len(values))


def _slide(apply: Callable[[Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """Caffe treats every axis before the channel axis as batch, and needs none after it."""
    if axis == 1 and x.rank > 2:
        return apply(x)
    spatial = x.dims[axis + 1 :]
    y = apply(reshape(x, [product(x.dims[:axis]), x.dims[axis], *(spatial or [1, 1])]))
    return reshape(y, [*x.dims[:axis], *y.dims[1 : 2 + len(spatial)]])


def _layout(x: Tensor, geometry: Geometry) -> tuple[int, Window]:
    axes = x.rank - x.axis(geometry.axis) - 1
    return x.axis(geometry.axis), geometry.window(axes) if axes else Window.square(1)


CONVOLUTION_TUNING = (
    "force_nd_im2col cudnn_math_override conv_algos_override cudnn_convolution_algo_seeker "
    "conv_algorithm"
)
convolution_layer = functools.partial(
    caffe_layer, params="convolution_param", ignore=CONVOLUTION_TUNING
)


@convolution_layer("Convolution", "DepthwiseConvolution")
def convolution(layer: LayerContext, x: Tensor, *more: Tensor, fields: Geometry) -> list[Tensor]:
    axis, window = _layout(x, fields)
    per_group(fields.filters, fields.group)
    shape = [fields.filters, per_group(x.fixed(axis), fields.group), *window.kernel]
    kernel, bias = fields.learned(layer, shape, fields.filters)
    check_joinable([x, *more])
    return [
        _slide(lambda x: convolve(x, kernel, bias, window, fields.group), bottom, axis)
        for bottom in (x, *more)
    ]


@convolution_layer("ConvolutionDepthwise")
def depthwise(layer: LayerContext, x: Tensor, *, fields: Geometry) -> list[Tensor]:
    channels = x.fixed(1)
    fields = replace(fields, group=channels, num_output=fields.num_output or channels)
    return convolution(layer, x, fields=fields)


@convolution_layer("Deconvolution")
def deconvolution(layer: LayerContext, x: Tensor, *more: Tensor, fields: Geometry) -> list[Tensor]:
    axis, window = _layout(x, fields)
    per_group(x.fixed(axis), fields.group)
    shape = [x.fixed(axis), per_group(fields.filters, fields.group), *window.kernel]
    kernel, bias = fields.learned(layer, shape, fields.filters)
    check_joinable([x, *more])
    return [
        _slide(lambda x: deconvolve(x, kernel, bias, window, fields.group), bottom, axis)
        for bottom in (x, *more)
    ]


@convolution_layer("Im2col")
def im2col(x: Tensor, *, fields: Geometry) -> Tensor:
    axis, window = _layout(x, fields)
    return _slide(lambda x: unfold(x, window), x, axis)


@dataclass(frozen=True)
class Product(Learned):
    """The fields of `inner_product_param`."""

    transpose: bool = False


def _declares_sizes(layer: LayerContext) -> bool:
    shapes = layer.definition.declared.values()
    return all(isinstance(size, int) for shape in shapes for size in shape[1:])


def matrix_width(layer: LayerContext, x: Tensor, axis: int, rows: int) -> int | None:
    """Count the first bottom's values from `axis` on, unless nothing in the files tells."""
    layer.ties_size(x, slice(axis, None))
    if isinstance(width := product(x.dims[axis:]), int):
        return width
    if stored := layer.stored_shapes:
        return math.prod(stored[0]) // rows
    if layer.lowering.weights.are_blank and not _declares_sizes(layer):
        layer.warn("its weights are not counted, since only the weights file tells its width")
        return None
    return math.prod(layer.declared_sizes()[axis - 1 :])


@caffe_layer("InnerProduct")
def inner_product(layer: LayerContext, x: Tensor, *, fields: Product) -> Tensor:
    axis, count = x.axis(fields.axis), fields.filters
    if (width := matrix_width(layer, x, axis, count)) is None:
        return expand(0.0, [*x.dims[:axis], count])
    shape = (width, count) if fields.transpose else (count, width)
    operands = [blob for blob in fields.learned(layer, shape, count) if blob is not None]
    rows = x if (axis, x.rank) == (1, 2) else op.Flatten(x, axis=axis)
    y = op.Gemm(rows, *operands, transB=int(not fields.transpose))
    return y if axis == 1 else reshape(y, [*x.dims[:axis], count])


@caffe_layer("Embed")
def embed(
    layer: LayerContext,
    indices: Tensor,
    *,
    num_output: Count,
    input_dim: Count,
    bias_term: bool = True,
    weight_filler: Filler | None = None,
    bias_filler: Filler | None = None,
) -> Tensor:
    table = layer.weights(input_dim, num_output, default=filled(weight_filler))
    rows = op.Gather(table, cast(indices, INT64), axis=0)
    return rows + layer.weights(num_output, default=bias_filled(bias_filler)) if bias_term else rows
