"""Layers that divide by a statistic."""

import math
from enum import Enum

from ortops.converter.frontends.blocks.convolution import (
    batch_norm,
)
from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.caffe.messages import Filler, filled
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.shapes import flatten, nchw, reduce, unsqueeze
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

Region = Enum("Region", "ACROSS_CHANNELS WITHIN_CHANNEL", start=0)


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return x less each channel's mean, that mean, and the variance."""
    axes = [0, *range(2, x.rank)]
    centred = x - (mean := reduce("Mean", x, axes))
    return centred, mean, reduce("Mean", centred * centred, axes)


def by_batch_statistics(x: Tensor, epsilon: float) -> Tensor:
    centred, _, variance = batch_statistics(x)
    return centred / op.Sqrt(variance + epsilon)


def stored_statistics(layer: LayerContext, channels: int) -> tuple[Array, Array]:
    """BatchNorm stores sums of means and of variances, and their count."""
    current().reserve(channels)
    mean, variance, count = layer.weights(channels), layer.weights(channels), layer.weights(1)
    factor = 1 / count.item() if count.item() else 0.0
    return mean * factor, variance * factor


def unit_samples(x: Tensor, epsilon: float) -> Tensor:
    """Scale each sample to unit length. Old forks fill a short shape up with ones."""
    x = unsqueeze(x, *range(x.rank, 4))
    return x / op.Sqrt(reduce("Sum", x * x, range(1, x.rank)) + epsilon)


@caffe_layer("BatchNorm", ignore="moving_average_fraction update_global_stats")
def batch_normalization(
    layer: LayerContext, x: Tensor, *, eps: float = 1e-5, use_global_stats: bool = True
) -> Tensor:
    if not use_global_stats:
        for shape in layer.stored_shapes:
            layer.weights(*shape)
        return by_batch_statistics(x, eps)
    if x.rank == 1:
        return flatten(batch_normalization(layer, unsqueeze(x, 1), eps=eps), 0)
    mean, variance = stored_statistics(layer, x.fixed(1))
    return batch_norm(x, mean, variance, eps)


@caffe_layer("LRN")
def local_response(
    x: Tensor,
    *,
    local_size: Count = 5,
    alpha: float = 1.0,
    beta: float = 0.75,
    k: float = 1.0,
    norm_region: Region = Region.ACROSS_CHANNELS,
) -> Tensor:
    nchw(x)
    if local_size % 2 == 0 or alpha < 0 or beta < 0:
        raise ConversionError("local_size must be odd, and alpha and beta not negative")
    if norm_region is Region.ACROSS_CHANNELS:
        if not alpha or not beta:  # ONNX Runtime refuses these
            return x * math.pow(k, -beta)
        return op.LRN(x, size=local_size, alpha=alpha, beta=beta, bias=k)
    margin = [local_size // 2] * 2
    mean = average_pool(x * x, Window([local_size] * 2, [1, 1], margin, margin), count_padding=True)
    return x * op.Pow(mean * alpha + 1, -beta)


@caffe_layer("MVN")
def mean_variance(
    x: Tensor, *, normalize_variance: bool = True, across_channels: bool = False, eps: float = 1e-9
) -> Tensor:
    x = unsqueeze(x, *range(x.rank, 4))  # Caffe fills a short shape up with ones
    axes = range(1 if across_channels else 2, x.rank)
    centred = x - reduce("Mean", x, axes)
    if not normalize_variance:
        return centred
    return centred / (op.Sqrt(reduce("Mean", centred * centred, axes)) + eps)


@caffe_layer("Normalize", params="norm_param normalize_param")
def normalize(
    layer: LayerContext,
    x: Tensor,
    *,
    across_spatial: bool = True,
    channel_shared: bool = True,
    eps: float = 1e-10,
    scale_filler: Filler | None = None,
) -> Tensor:
    scale = layer.weights(1 if channel_shared else x.fixed(1), default=filled(scale_filler))
    squares = reduce("Sum", x * x, range(1, x.rank) if across_spatial else [1])
    return op.Mul(x / op.Sqrt(squares + eps), scale.reshape(-1, *[1] * (x.rank - 2)))
