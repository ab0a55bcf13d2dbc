"""ducha-aiki/caffe, of caffenet-benchmark: the forerunner of Scale."""

import numpy as np

from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, current

ducha_aiki = caffe_layer.dialect("ducha_aiki")


@ducha_aiki("EltwiseAffine", ignore="slope_filler bias_filler")
def affine(layer: LayerContext, x: Tensor, *, channel_shared: bool = False) -> Tensor:
    current().reserve(channels := x.fixed(1))
    gain, shift = (layer.weights(1 if channel_shared else channels) for _ in range(2))
    return channel_affine(x, np.resize(gain, channels), np.resize(shift, channels))
