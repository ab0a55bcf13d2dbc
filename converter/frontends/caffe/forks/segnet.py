"""alexgkendall/caffe-segnet, and ENet's TimoSaemann/caffe-enet, which extends it."""

from enum import Enum

from ortops.converter.frontends.blocks.convolution import (
    channel_affine,
)
from ortops.converter.frontends.blocks.resampling import (
    unpool,
)
from ortops.converter.frontends.caffe.forks.caffemex import has_decay
from ortops.converter.frontends.caffe.forks.pspnet import has_four_blobs
from ortops.converter.frontends.caffe.layers.normalization import (
    batch_statistics,
    by_batch_statistics,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    nchw,
    unsqueeze,
)
from ortops.errors import ConversionError

segnet = caffe_layer.dialect("segnet")

Mode = Enum("Mode", "LEARN INFERENCE", start=0)


def _has_two_blobs(clues: Clues) -> str | None:
    is_other = has_four_blobs(clues) or has_decay(clues) or clues.record.has("moving_average")
    return None if is_other else "a BN with two blobs"


@segnet(
    "BN",
    ignore="scale_filler shift_filler slope_filler bias_filler momentum frozen eps",
    when=_has_two_blobs,
)
def bn(layer: LayerContext, x: Tensor, *, bn_mode: Mode = Mode.LEARN) -> list[Tensor]:
    """While it learns, further tops may give the batch's mean and variance."""
    gain, shift = layer.weights(x.fixed(1)), layer.weights(x.fixed(1))
    if bn_mode is Mode.INFERENCE:
        return [channel_affine(x, gain, shift)]
    tops = [channel_affine(by_batch_statistics(x, 1e-9), gain, shift)]
    if layer.top_count > 1:
        tops += batch_statistics(unsqueeze(x, *range(x.rank, 4)))[1:]
    return tops[: layer.top_count]


def has_mask(clues: Clues) -> str | None:
    if len(clues.record.inputs) != 2:
        return None
    mask = clues.record.inputs[1]
    is_mask = mask.producer is None or mask in mask.producer.outputs[1:]
    return "an Upsample with a mask" if is_mask or clues.record.has("upsample_param") else None


@segnet("Upsample", when=has_mask)
def upsample(
    layer: LayerContext,
    x: Tensor,
    mask: Tensor,
    *,
    scale: Count = 2,
    scale_h: Count | None = None,
    scale_w: Count | None = None,
    pad_out_h: bool = False,
    pad_out_w: bool = False,
    upsample_h: Count | None = None,
    upsample_w: Count | None = None,
) -> Tensor:
    if upsample_h and upsample_w:
        layer.ties_size(x)
        return unpool(x, mask, upsample_h, upsample_w)
    height, width = nchw(x)[2:]
    height, width = height * (scale_h or scale), width * (scale_w or scale)
    return unpool(x, mask, height - pad_out_h, width - pad_out_w)


def _boost(ratio: float) -> float:
    if not 0 <= ratio < 1:
        raise ConversionError(f"the share that it drops must lie between 0 and 1, not {ratio}")
    return 1 / (1 - ratio)


@segnet("Dropout")
def sampled_dropout(
    layer: LayerContext, x: Tensor, *, dropout_ratio: float = 0.5, sample_weights_test: bool = False
) -> Tensor:
    """Bayesian SegNet drops values at test time too, and averages over a batch of copies."""
    if not sample_weights_test:
        return x
    layer.warn("it drops values at random, as its fork does, so each run gives another result")
    kept = op.RandomUniformLike(x).shaped(x.dims) > dropout_ratio
    return x * cast(kept) * _boost(dropout_ratio)


@segnet("Python:SpatialDropoutLayer", ignore="phase")
def spatial_dropout(x: Tensor, *, p: float) -> Tensor:
    """ENet's layer keeps the gain of its training at test time."""
    return x * _boost(p)
