"""Xilinx's Caffe in Vitis AI: the layer with which its quantizer rounds activations."""

import math

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op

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
