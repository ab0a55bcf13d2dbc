"""The Caffe that chaimi2013/FPCNet needs, with DehazeNet's bounded ReLU."""

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

fpcnet = caffe_layer.dialect("fpcnet")


@fpcnet("BReLU", params="brelu_param")
def bounded_relu(x: Tensor, *, minval: float, maxval: float) -> Tensor:
    return activations.clip(x, minval, maxval)
