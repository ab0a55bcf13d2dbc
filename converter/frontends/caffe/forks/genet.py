"""hujie-frank/GENet and implus/SKNet: cuDNN's batch normalization as a layer of its own."""

from ortops.converter.frontends.blocks.convolution import batch_norm
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

genet = caffe_layer.dialect("genet")


@genet(
    "CuDNNBatchNorm",
    params="cudnn_batch_norm_param",
    ignore="frozen momentum scale_filler bias_filler",
)
def cudnn_batch_norm(layer: LayerContext, x: Tensor, *, eps: float = 1e-5) -> Tensor:
    gain, shift, mean, variance = (layer.weights(x.fixed(1)) for _ in range(4))
    return batch_norm(x, mean, variance, max(eps, 1e-5), gain, shift)
