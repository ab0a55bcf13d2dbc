"""synopsys-caffe, for the ARC processors: the layers of nets that came from TensorFlow.

Its fields for integer arithmetic are refused.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import activations, resampling
from ortops.converter.frontends.blocks.convolution import batch_norm
from ortops.converter.frontends.blocks.pooling import average_pool, max_pool
from ortops.converter.frontends.caffe.layers.convolution import (
    CONVOLUTION_TUNING,
    Geometry,
    Sliding,
    convolution,
)
from ortops.converter.frontends.caffe.layers.normalization import stored_statistics
from ortops.converter.frontends.caffe.layers.pooling import Rounding
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import nchw, pad, reshape, transpose
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

synopsys = caffe_layer.dialect("synopsys")


@dataclass(frozen=True)
class _Margins(Sliding):
    pad_t: Amount = 0
    pad_l: Amount = 0
    pad_b: Amount = 0
    pad_r: Amount = 0

    def window(self, axes: int) -> Window:
        window = super().window(axes)
        before, after = (self.pad_t, self.pad_l), (self.pad_b, self.pad_r)
        if not any(before + after):
            return window
        if axes != 2 or any(window.pads):
            raise ConversionError("pad_t, pad_l, pad_b and pad_r need two axes, and no other pad")
        return replace(window, before=before, after=after)


@dataclass(frozen=True)
class _Geometry(_Margins, Geometry):
    pass


@synopsys("Convolution", ignore=CONVOLUTION_TUNING)
def padded_convolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> list[Tensor]:
    return convolution(layer, x, fields=fields)


@dataclass(frozen=True)
class _Pool(_Margins):
    pool: Literal["MAX", "AVE", "AVE_EXC_PAD", "AVE_TF"] = "MAX"
    global_pooling: bool = False
    ceil_mode: bool = True
    round_mode: Rounding | None = None


def _has_own_pool(clues: Clues) -> str | None:
    record = clues.record
    found = record.has("pad_t", "pad_l", "pad_b", "pad_r")
    found |= not {"AVE_EXC_PAD", "AVE_TF"}.isdisjoint(record.values("pool"))
    return "its Pooling's fields" if found else None


@synopsys("Pooling", when=_has_own_pool)
def padded_pooling(x: Tensor, *, fields: _Pool) -> Tensor:
    nchw(x)
    if fields.global_pooling:
        return op.GlobalMaxPool(x) if fields.pool == "MAX" else op.GlobalAveragePool(x)
    window = given = fields.window(2)
    if fields.round_mode is Rounding.CEIL if fields.round_mode else fields.ceil_mode:
        sides = zip(given.kernel, given.strides, given.after, strict=True)
        window = replace(given, after=[min(p + s, k) - 1 for k, s, p in sides])
    if fields.pool == "MAX":
        return max_pool(x, window)
    if fields.pool == "AVE":  # the padding counts, and what rounding up adds does not
        overhang = [max(0, a - b) for a, b in zip(window.after, given.after, strict=True)]
        x, window = pad(x, given.before, given.after), replace(window, before=(), after=overhang)
    return average_pool(x, window)


@synopsys("ReLU")
def bounded_relu(
    x: Tensor,
    *,
    negative_slope: float = 0.0,
    relu6: bool = False,
    maximum: float = 0.0,
    minimum: float = 0.0,
) -> Tensor:
    """A bound of 0 is none."""
    highest = min(6.0 if relu6 else math.inf, maximum if maximum > 0 else math.inf)
    if not (negative_slope or minimum) and highest < math.inf:
        return activations.clip(x, 0.0, highest)
    x = activations.leaky(x, negative_slope)
    x = op.Min(x, highest) if highest < math.inf else x
    return op.Max(x, minimum) if minimum else x


@synopsys("BatchNorm", ignore="moving_average_fraction")
def darknet_batch_norm(
    layer: LayerContext,
    x: Tensor,
    *,
    add_eps_before_sqrt: bool,
    eps: float = 1e-5,
    use_global_stats: Literal["true"] = "true",
) -> Tensor:
    mean, variance = stored_statistics(layer, x.fixed(1))
    if add_eps_before_sqrt:
        return batch_norm(x, mean, variance, eps)
    return batch_norm(x, mean, np.square(np.sqrt(variance) + eps), 0.0)


@synopsys("Mul")
def multiply(x: Tensor, factor: Tensor) -> Tensor:
    return x * factor


@synopsys("Squeeze")
def squeeze(x: Tensor, *, axis: Sequence[int] = ()) -> Tensor:
    dropped = {*map(x.axis, axis)} or {a for a, size in enumerate(x.sizes) if size == 1}
    return reshape(x, [size for a, size in enumerate(x.dims) if a not in dropped])


@synopsys("DepthToSpace")
def depth_to_space(
    x: Tensor, *, block_size: Count, data_format: Literal["NHWC", "NCHW", "DCR", "CRD"] = "NHWC"
) -> Tensor:
    if data_format != "NHWC":
        return resampling.channels_to_pixels(x, block_size, data_format.replace("NCHW", "DCR"))
    planes = resampling.channels_to_pixels(transpose(x, 0, 3, 1, 2), block_size, "DCR")
    return transpose(planes, 0, 2, 3, 1)


@synopsys("UpsampleDarknet")
def upsample(x: Tensor, *, stride: Count = 1) -> Tensor:
    return resampling.repeat_pixels(x, stride, stride)
