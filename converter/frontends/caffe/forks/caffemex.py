"""sciencefans/CaffeMex_v2, of the quality-aware nets. HydraPlus has its BN too."""

from typing import Literal

from ortops.converter.frontends.blocks.convolution import batch_norm, channel_affine
from ortops.converter.frontends.caffe.layers.normalization import by_batch_statistics, unit_samples
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import product, reduce, reshape

caffemex = caffe_layer.dialect("caffemex")


def has_decay(clues: Clues) -> str | None:
    found = clues.record.has("decay", "var_eps", "sync_forward")
    return "a BN with decay, var_eps or sync_forward" if found else None


@caffemex("BN", ignore="decay sync_forward scale_filler shift_filler", when=has_decay)
def bn(
    layer: LayerContext,
    x: Tensor,
    *,
    moving_average: bool,  # copies of the layer differ in its default
    var_eps: float = 1e-10,
) -> Tensor:
    gain, shift, mean, variance = (layer.weights(x.fixed(1)) for _ in range(4))
    if moving_average:
        return batch_norm(x, mean, variance, var_eps, gain, shift)
    return channel_affine(by_batch_statistics(x, var_eps), gain, shift)


def _has_coeff(clues: Clues) -> str | None:
    return "a Normalize with coeff" if clues.record.has("coeff") else None


@caffemex("Normalize", when=_has_coeff)
def normalize(x: Tensor, *, coeff: float = 1.0) -> Tensor:
    return unit_samples(x, 1e-12) * coeff


@caffemex("Normalization")
def normalization(x: Tensor, *, norm: Literal["L1", "L2"] = "L2") -> Tensor:
    """L2 takes each sample alone. L1 takes one value for each, and scales them together."""
    if norm == "L2":
        return reshape(unit_samples(x, 0.0), x.dims)
    require_equal(product(x.dims[1:]), 1, "with L1 it takes one value for each sample")
    return x / reduce("Sum", op.Abs(x), [0])


@caffemex("BatchPool")
def batch_pool(
    x: Tensor, weights: Tensor | None = None, *, pool: Literal["MAX", "AVE"] = "AVE"
) -> Tensor:
    if weights is None:
        return reduce("Max" if pool == "MAX" else "Mean", x, [0])
    return reduce("Sum", x * reshape(weights, [x.dims[0], *[1] * (x.rank - 1)]), [0])
