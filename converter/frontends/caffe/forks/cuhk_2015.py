"""Cysu/caffe and yjxiong/caffe before April 2016, whose BN changed its last blob twice.

While it had the field moving_average, that blob was a variance. Then for half a year it was the
inverse of the deviation, which nothing in the files shows.
"""

from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
    channel_affine,
)
from ortops.converter.frontends.caffe.forks.caffemex import has_decay
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

cuhk_2015 = caffe_layer.dialect("cuhk_2015")


def _is_early(clues: Clues) -> str | None:
    found = clues.record.has("moving_average") and not has_decay(clues)
    return "a BN with moving_average" if found else None


@cuhk_2015("BN", ignore="momentum frozen slope_filler bias_filler", when=_is_early)
def bn(
    layer: LayerContext, x: Tensor, *, moving_average: bool | None = None, eps: float = 1e-7
) -> Tensor:
    if moving_average is False:
        raise ConversionError("without moving_average it stores no statistics to test with")
    gain, shift, mean, spread = (layer.weights(x.fixed(1)) for _ in range(4))
    if moving_average:
        return batch_norm(x, mean, spread, eps, gain, shift)
    return channel_affine(x, gain * spread, shift - mean * gain * spread)
