"""Layers that combine tensors, scale them or fold their axes."""

import functools
import operator
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from ortops.converter.frontends.blocks.convolution import (
    channel_affine,
)
from ortops.converter.frontends.blocks.resampling import mirror
from ortops.converter.frontends.caffe.messages import BlobShape, Filler, bias_filled, filled
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.checks import require, require_equal, size_of
from ortops.converter.graph.shapes import (
    cast,
    check_joinable,
    concat,
    flatten,
    reduce,
    reshape,
    unsqueeze,
)
from ortops.errors import ConversionError

Combination = Enum("Combination", "PROD SUM MAX", start=0)
Fold = Enum("Fold", "SUM ASUM SUMSQ MEAN")


@caffe_layer("Eltwise", ignore="stable_prod_grad")
def eltwise(
    first: Tensor,
    *others: Tensor,
    operation: Combination = Combination.SUM,
    coeff: Sequence[float] = (),
) -> Tensor:
    terms = [first, *others]
    check_joinable(terms)
    if coeff and (len(coeff) != len(terms) or operation is Combination.PROD):
        raise ConversionError("coeff needs one value for each bottom, and does not go with PROD")
    if operation is Combination.MAX:
        return op.Max(*terms)
    if coeff:
        terms = [term * factor for term, factor in zip(terms, coeff, strict=True)]
    return functools.reduce(operator.add if operation is Combination.SUM else operator.mul, terms)


def _aligned(x: Tensor, factor: Tensor, axis: int) -> Tensor:
    """Line a factor up with x from `axis` on; ONNX would line it up at the end."""
    if not factor.rank:
        return factor
    axis = x.axis(axis)
    problem = f"the shapes {x.shape} and {factor.shape} do not join at axis {axis}"
    require(x.rank - axis, factor.rank, problem)
    for own in range(factor.rank):
        require_equal(size_of(x, axis + own), size_of(factor, own), problem)
    return unsqueeze(factor, *range(factor.rank, x.rank - axis))


def _learned_shape(layer: LayerContext, x: Tensor, axis: int, num_axes: int) -> Sequence[int]:
    start = x.axis(axis) if num_axes else 0
    stop = x.rank if num_axes == -1 else start + num_axes
    layer.ties_size(x, slice(start, stop))
    if None in x.sizes[start:stop] and layer.stored_shapes:
        return layer.stored_shapes[0][start - stop :]
    return [x.fixed(a) for a in range(start, stop)]


@caffe_layer("Scale")
def scale(
    layer: LayerContext,
    x: Tensor,
    factor: Tensor | None = None,
    *,
    axis: int = 1,
    num_axes: int = 1,
    bias_term: bool = False,
    filler: Filler | None = None,
    bias_filler: Filler | None = None,
) -> Tensor:
    if factor is None:
        shape: Sequence[int] = _learned_shape(layer, x, axis, num_axes)
        gain = layer.weights(*shape, default=filled(filler))
        shift = layer.weights(*shape, default=bias_filled(bias_filler)) if bias_term else None
        if len(shape) == 1 and x.axis(axis) == 1:
            current().reserve(*shape)
            return channel_affine(x, gain, np.zeros(shape) if shift is None else shift)
        factor = current().constant(gain)
    elif bias_term:
        shape = [factor.fixed(a) for a in range(factor.rank)]
        shift = layer.weights(*shape, default=filled(bias_filler))
    else:
        shift = None
    scaled = x * _aligned(x, factor, axis)
    return scaled if shift is None else scaled + _aligned(x, current().constant(shift), axis)


@caffe_layer("Bias")
def bias(
    layer: LayerContext,
    x: Tensor,
    shift: Tensor | None = None,
    *,
    axis: int = 1,
    num_axes: int = 1,
    filler: Filler | None = None,
) -> Tensor:
    if shift is None:
        shape = _learned_shape(layer, x, axis, num_axes)
        shift = current().constant(layer.weights(*shape, default=filled(filler)))
    return x + _aligned(x, shift, axis)


@caffe_layer("Axpy")
def axpy(gate: Tensor, x: Tensor, y: Tensor) -> Tensor:
    check_joinable([x, y])
    return x * _aligned(x, reshape(gate, x.dims[:2]), 0) + y


@caffe_layer("Softmax")
def softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return op.Softmax(x, axis=x.axis(axis))


@caffe_layer("Reduction")
def reduction(
    x: Tensor, *, operation: Fold = Fold.SUM, axis: int = 0, coeff: float = 1.0
) -> Tensor:
    terms = op.Abs(x) if operation is Fold.ASUM else x * x if operation is Fold.SUMSQ else x
    kind = "Mean" if operation is Fold.MEAN else "Sum"
    return reduce(kind, terms, range(x.axis(axis), x.rank), keep=False) * coeff


def _largest(x: Tensor, axis: int, count: int) -> tuple[Tensor, Tensor]:
    """Return the top values and their places. Of equal values Caffe takes the last."""
    if count == 1:
        return reduce("Max", x, [axis]), cast(op.ArgMax(x, axis=axis, select_last_index=1))
    values, places = op.several(2, "TopK", mirror(x, axis), [count], axis=axis)
    return values, cast(x.dims[axis] - 1 - places)


@caffe_layer("ArgMax")
def argmax(
    x: Tensor, *, out_max_val: bool = False, top_k: Count = 1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        return _largest(x, x.axis(axis), top_k)[0 if out_max_val else 1]
    values, places = _largest(flatten(x), 1, top_k)
    table = concat([places, values], 1) if out_max_val else places
    return reshape(table, [x.dims[0], 1 + out_max_val, top_k, *[1] * (x.rank - 3)])


@caffe_layer("Parameter", ignore="blob_filler")
def parameter(layer: LayerContext, *, shape: BlobShape, filler: Filler | None = None) -> Array:
    return layer.weights(*shape.dim, default=filled(filler))


@caffe_layer("DummyData")
def dummy_data(
    layer: LayerContext,
    *,
    shape: Sequence[BlobShape] = (),
    data_filler: Sequence[Filler] = (Filler(),),
    num: Sequence[Count] = (),
    channels: Sequence[Count] = (),
    height: Sequence[Count] = (),
    width: Sequence[Count] = (),
) -> list[Array]:
    def for_top(values: Sequence[Any], top: int) -> Any:
        if len(values) not in (1, layer.top_count):
            raise ConversionError("each of its fields needs one value, or one for each top")
        return values[top % len(values)]

    tops = []
    for top in range(layer.top_count):
        legacy = (num, channels, height, width)
        sizes = for_top(shape, top).dim if shape else [for_top(field, top) for field in legacy]
        if not (fill := filled(for_top(data_filler, top))):
            raise ConversionError("it makes random numbers; turn it into an Input layer")
        tops.append(fill(tuple(sizes)))
    return tops
