"""NVIDIA/caffe, which DIGITS runs, and its heirs tidsp/caffe-jacinto and Xilinx's Caffe.

Its BatchNorm has a gain and a shift of its own, and three orders for its five blobs.
"""

import math

from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
)
from ortops.converter.frontends.caffe import quiet
from ortops.converter.frontends.caffe.caffemodel import StoredBlob
from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.layers.normalization import (
    batch_normalization,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op

# Where each release keeps the mean, the variance, the gain and the shift.
_SINCE_0_16, _IN_0_15, _IN_0_14 = (0, 1, 3, 4), (2, 3, 0, 1), (3, 4, 0, 1)


def _evidence(net: Definition) -> str | None:
    assert isinstance(net, CaffeDefinition)
    return next((f"the net's field {key}" for key in net.header if key in quiet.NVIDIA_NET), None)


nvidia = caffe_layer.dialect("nvidia", evidence=_evidence)


def _is_affine(clues: Clues) -> str | None:
    record, stored = clues.record, clues.stored_shapes
    if record.has("scale_bias", "scale_filler"):
        return "a BatchNorm with scale_bias or scale_filler"
    if len(stored) == 5 and (math.prod(stored[4]) == 1 or len(stored[2]) == 4):
        return "a BatchNorm with five blobs, as DIGITS saved them"
    return None


@nvidia("BatchNorm", ignore="moving_average_fraction scale_filler bias_filler", when=_is_affine)
def affine_batch_norm(
    layer: LayerContext,
    x: Tensor,
    *,
    eps: float = 1e-5,
    scale_bias: bool = False,
    use_global_stats: bool = True,  # a test net uses the stored statistics whatever this says
) -> Tensor:
    eps, sizes = max(eps, 1e-5), [math.prod(shape) for shape in layer.stored_shapes]
    affine = scale_bias or layer.record.has("scale_filler", "bias_filler")
    if len(sizes) < 5 and not (scale_bias or (affine and not sizes)):
        return batch_normalization(layer, x, eps=eps)
    channels = x.fixed(1)
    order = _IN_0_15 if _counter_is_last(layer, scale_bias) else _SINCE_0_16
    blobs = [layer.weights(channels if index in order else 1) for index in range(5)]
    if order is _SINCE_0_16 and not scale_bias and _variance_is_last(layer):
        order = _IN_0_14
    mean, variance, gain, shift = (blobs[index] for index in order)
    return batch_norm(x, mean, variance, eps, gain, shift)


def _five_blobs(layer: LayerContext) -> list[list[StoredBlob]]:
    net = layer.definition
    assert isinstance(net, CaffeDefinition)
    norms = (net.stored.get(record.name, []) for record in net.layers if record.type == "BatchNorm")
    return [blobs for blobs in norms if len(blobs) == 5]


def _counter_is_last(layer: LayerContext, scale_bias: bool) -> bool:
    """The blob of one value tells. A layer of one channel goes by the others in its file."""
    own = layer.stored_shapes
    others = ([blob.shape for blob in blobs] for blobs in _five_blobs(layer))
    for shapes in (own, *others) if len(own) == 5 else ():
        if math.prod(shapes[2]) != math.prod(shapes[4]):
            return math.prod(shapes[4]) == 1
    return len(own) == 5 and not scale_bias


def _variance_is_last(layer: LayerContext) -> bool:
    """Shapes do not tell 0.14 from 0.16, but a file's shifts have some negative value."""
    norms = _five_blobs(layer)
    first = next(
        (blobs for blobs in norms if min(blobs[i].values().min() for i in (1, 4)) < 0), None
    )
    return first is not None and first[4].values().min() >= 0


@nvidia("ELU")
def scaled_elu(x: Tensor, *, alpha: float = 1.0, lambda_: float = 1.0) -> Tensor:
    return op.Elu(x, alpha=alpha) * lambda_
