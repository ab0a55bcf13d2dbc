"""pmgysel/caffe (Ristretto): layers that round their input, weights and result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.caffe.layers.convolution import (
    Geometry,
    Learned,
    Product,
    convolution,
    deconvolution,
    inner_product,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.errors import ConversionError

ristretto = caffe_layer.dialect("ristretto")

Precision = Enum("Precision", "DYNAMIC_FIXED_POINT MINIFLOAT INTEGER_POWER_OF_2_WEIGHTS", start=0)
Rounding = Enum("Rounding", "NEAREST", start=0)


@dataclass(frozen=True)
class _Quantization:
    """Each kind of value has its width in bits, and the number of those after the point."""

    precision: Precision = Precision.DYNAMIC_FIXED_POINT
    rounding_scheme: Rounding = Rounding.NEAREST
    bw_layer_in: Count = 32
    bw_layer_out: Count = 32
    bw_params: Count = 32
    fl_layer_in: int = 16
    fl_layer_out: int = 16
    fl_params: int = 16
    mant_bits: Amount = 23
    exp_bits: Count = 8
    exp_min: int = -8
    exp_max: int = -1

    def round_weights(self, kernel: Array, bias: Array | None) -> tuple[Array, Array | None]:
        if self.precision is Precision.DYNAMIC_FIXED_POINT:
            return self._fixed(kernel), None if bias is None else self._fixed(bias)
        if self.precision is Precision.MINIFLOAT:
            return self._small(kernel), None if bias is None else self._small(bias)
        size = np.clip(np.abs(kernel), 2.0**self.exp_min, 2.0**self.exp_max)
        return np.where(kernel < 0, -1, 1) * 2 ** np.round(np.log2(size)), bias

    def _fixed(self, values: Array) -> Array:
        return fixed_point(values, self.bw_params, 2.0**-self.fl_params)

    @property
    def _limits(self) -> tuple[float, float]:
        """A minifloat has no subnormals and no infinity: return its least size, and the bound."""
        if self.mant_bits > 23 or self.exp_bits > 8:
            raise ConversionError("a minifloat has at most 23 mant_bits and 8 exp_bits")
        half = 2 ** (self.exp_bits - 1)
        return 2.0 ** max(1 - half, -126), 2.0 ** min(half + 1, 127)

    def _small(self, values: Array) -> Array:
        (least, bound), steps = self._limits, 2.0 ** (self.mant_bits + 1)
        fraction, exponent = np.frexp(size := np.abs(values))
        rounded = np.ldexp(np.rint(fraction * steps) / steps, exponent)
        rounded = np.where(size < bound, rounded, bound - bound / steps)
        return np.asarray(np.sign(values) * rounded * (size >= least))

    def _minifloat(self, x: Tensor) -> Tensor:
        """The same for a tensor. It follows the fork's GPU code: its CPU code stops at a zero."""
        (least, bound), steps = self._limits, 2.0**self.mant_bits
        size = op.Max(op.Abs(x), least)
        power = op.Pow(2.0, op.Round(op.Log(size) / math.log(2)))
        power = op.Where(size < power, power * 0.5, power)
        rounded = op.Round((size / power - 1) * steps) / steps * power + power
        rounded = op.Where(size < bound, rounded, bound - bound / (2 * steps))
        return op.Where(op.Abs(x) < least, 0.0, op.Sign(x) * rounded)

    def _round(self, x: Tensor, bits: int, fraction: int) -> Tensor:
        if self.precision is Precision.MINIFLOAT:
            return self._minifloat(x)
        return _fixed(x, bits, fraction)

    def around(self, layer: LayerContext, x: Tensor, apply: Callable[[Tensor], Tensor]) -> Tensor:
        if self.precision is Precision.INTEGER_POWER_OF_2_WEIGHTS:
            return apply(x)
        x = self._round(x, self.bw_layer_in, self.fl_layer_in)
        # The fork rounds its bottom in place, so later layers read it rounded.
        layer.lowering.tensors[layer.record.inputs[0]] = x
        return self._round(apply(x), self.bw_layer_out, self.fl_layer_out)


def fixed_point(values: Array, bits: int, step: float) -> Array:
    """Round weights to a signed number of steps, halves away from zero."""
    half = 2.0 ** (bits - 1)
    steps = np.clip(values.astype(np.float64) / step, -half, half - 1)
    return np.float32(step) * np.trunc(steps + np.copysign(0.5, steps)).astype(np.float32)


def _fixed(x: Tensor, bits: int, fraction: int) -> Tensor:
    half = 2.0 ** (bits - 1)
    steps = activations.clip(x * 2.0**fraction, -half, half - 1)
    return op.Sign(steps) * op.Floor(op.Abs(steps) + 0.5) * 2.0**-fraction


@dataclass(frozen=True)
class _Rounded(_Quantization, Learned):
    def learned(
        self, layer: LayerContext, shape: Sequence[int], filters: int
    ) -> tuple[Array, Array | None]:
        return self.round_weights(*super().learned(layer, shape, filters))


@dataclass(frozen=True)
class _Geometry(_Rounded, Geometry):
    pass


@dataclass(frozen=True)
class _Product(_Rounded, Product):
    pass


@ristretto("ConvolutionRistretto", params="convolution_param quantization_param")
def rounded_convolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> Tensor:
    return fields.around(layer, x, lambda x: convolution(layer, x, fields=fields)[0])


@ristretto("DeconvolutionRistretto", params="convolution_param quantization_param")
def rounded_deconvolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> Tensor:
    return fields.around(layer, x, lambda x: deconvolution(layer, x, fields=fields)[0])


@ristretto("FcRistretto", params="inner_product_param quantization_param")
def rounded_inner_product(layer: LayerContext, x: Tensor, *, fields: _Product) -> Tensor:
    return fields.around(layer, x, lambda x: inner_product(layer, x, fields=fields))
