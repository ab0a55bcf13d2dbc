"""Xilinx's Caffe in Vitis AI: its quantizer's rounding, and the resampling that the DPU has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import activations, resampling
from ortops.converter.frontends.caffe.forks.ristretto import fixed_point
from ortops.converter.frontends.caffe.layers.convolution import (
    Geometry,
    Learned,
    Product,
    convolution,
    deconvolution,
    inner_product,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import nchw
from ortops.errors import ConversionError

xilinx = caffe_layer.dialect("xilinx")


@xilinx("FixedNeuron", params="fixed_param", ignore="fixed_method")
def fixed_neuron(
    layer: LayerContext,
    x: Tensor,
    *,
    bit_width: Count,
    enable: bool = True,
    follow_data_layer: bool = False,
) -> Tensor:
    """Its one blob is the place of the binary point. Halves round up, as on the DPU."""
    step = math.ldexp(1, -math.floor(layer.weights(1).item()))
    if not enable:
        return x
    steps = x * (1 / step)
    if follow_data_layer:
        return op.Sign(steps) * op.Floor(op.Abs(steps)) * step
    half = 2.0 ** (bit_width - 1)
    return activations.clip(op.Floor(steps + 0.5), -half, half - 1) * step


Method = Enum("Method", "OVER_FLOW DIFF_S", start=0)


@dataclass(frozen=True)
class _Fixed(Learned):
    """The weights are stored as floats, and each blob finds its own binary point."""

    enable: bool = True
    fixed_method: Method = Method.OVER_FLOW
    bit_width: Count = 8

    def learned(
        self, layer: LayerContext, shape: Sequence[int], filters: int
    ) -> tuple[Array, Array | None]:
        kernel, bias = super().learned(layer, shape, filters)
        if not self.enable or layer.lowering.weights.are_blank:
            return kernel, bias
        return self._rounded(kernel), None if bias is None else self._rounded(bias)

    def _rounded(self, values: Array) -> Array:
        half = 2.0 ** (self.bit_width - 1)
        least_step = max(values.min() / (-half - 0.5), values.max() / (half - 0.5))
        if not least_step:
            return values
        # DIFF_S tries four finer steps too, which clip the largest values.
        tried = range(5 if self.fixed_method is Method.DIFF_S else 1)
        steps = (2.0 ** (math.ceil(math.log2(least_step)) - n) for n in tried)
        choices = (fixed_point(values, self.bit_width, step) for step in steps)
        return min(choices, key=lambda choice: float(np.square(choice - values).sum()))


@dataclass(frozen=True)
class _Geometry(_Fixed, Geometry):
    pass


@dataclass(frozen=True)
class _Product(_Fixed, Product):
    pass


@xilinx("ConvolutionFixed", params="convolution_param fixed_param")
def fixed_convolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> list[Tensor]:
    return convolution(layer, x, fields=fields)


@xilinx("DeconvolutionFixed", params="convolution_param fixed_param")
def fixed_deconvolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> list[Tensor]:
    return deconvolution(layer, x, fields=fields)


@xilinx("InnerProductFixed", params="inner_product_param fixed_param")
def fixed_inner_product(layer: LayerContext, x: Tensor, *, fields: _Product) -> Tensor:
    return inner_product(layer, x, fields=fields)


@xilinx("GSTiling", params="gs_tiling_param")
def tiling(x: Tensor, *, stride: Count, reverse: bool) -> Tensor:
    if reverse:
        return resampling.channels_to_pixels(x, stride, "DCR")
    return resampling.pixels_to_channels(x, stride)


@xilinx("DeephiResize")
def resize(
    x: Tensor,
    *,
    resize_type: Literal["BILINEAR", "NEAREST"],
    new_height: Count | None = None,
    new_width: Count | None = None,
    scale_h: Count | None = None,
    scale_w: Count | None = None,
) -> Tensor:
    """It calls OpenCV's resize."""
    height, width = nchw(x)[2:]
    if new_height and new_width:
        height, width = new_height, new_width
    elif not (scale_h and scale_w) or new_height or new_width:
        raise ConversionError("it needs new_height and new_width, or scale_h and scale_w")
    elif resize_type == "NEAREST":
        return resampling.repeat_pixels(x, scale_h, scale_w)
    else:
        height, width = height * scale_h, width * scale_w
    if resize_type == "NEAREST":
        return resampling.nearest(x, height, width)
    return resampling.bilinear(x, height, width, align_corners=False)
