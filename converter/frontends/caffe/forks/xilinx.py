"""Xilinx's Caffe in Vitis AI: its quantizer's rounding, and the resampling that the DPU has."""

import math
from typing import Literal

from ortops.converter.frontends.blocks import activations, resampling
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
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
