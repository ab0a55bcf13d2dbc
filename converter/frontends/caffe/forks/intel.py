"""intel/caffe: the fields of its MKL-DNN engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.blocks.convolution import (
    channel_affine,
)
from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.blocks.resampling import (
    channels_to_pixels,
)
from ortops.converter.frontends.caffe.layers.convolution import (
    CONVOLUTION_TUNING,
    Geometry,
    Product,
    convolution,
    inner_product,
)
from ortops.converter.frontends.caffe.layers.normalization import (
    batch_normalization,
)
from ortops.converter.frontends.caffe.layers.pooling import PoolFields, pooling
from ortops.converter.frontends.caffe.layers.shape import reshape_axes
from ortops.converter.frontends.caffe.messages import BlobShape
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

intel = caffe_layer.dialect("intel")


def _is_affine(clues: Clues) -> str | None:
    record, stored = clues.record, clues.stored_shapes
    if record.has("scale_bias", "scale_filler"):  # NVIDIA's
        return None
    if len(stored) in (4, 5) and len(stored[2]) == 1 and stored[2] == (1,) != stored[-1]:
        return "a BatchNorm with a gain after its three blobs"
    own = ("use_weight_bias", "bias_term", "filler", "bias_filler", "stats_batch_size", "relu")
    return "its BatchNorm's fields" if record.has(*own) else None


@intel(
    "BatchNorm",
    ignore="moving_average_fraction stats_batch_size use_weight_bias bias_term filler bias_filler",
    when=_is_affine,
)
def affine_batch_norm(
    layer: LayerContext,
    x: Tensor,
    *,
    eps: float = 1e-5,
    use_global_stats: bool = True,
    relu: bool = False,
) -> Tensor:
    """The engine decides whether there is a gain and a shift, so only the blobs tell."""
    x = batch_normalization(layer, x, eps=eps, use_global_stats=use_global_stats)
    if (count := len(layer.stored_shapes)) > 3:
        gain = layer.weights(x.fixed(1))
        x = channel_affine(x, gain, layer.weights(x.fixed(1)) if count > 4 else gain * 0)
    return op.Relu(x) if relu else x


@dataclass(frozen=True)
class _Fused:
    relu: bool = False
    negative_slope: float = 0.0

    def activate(self, x: Tensor) -> Tensor:
        return activations.leaky(x, self.negative_slope) if self.relu else x


@dataclass(frozen=True)
class _FusedGeometry(Geometry, _Fused):
    pass


@intel("Convolution", ignore=CONVOLUTION_TUNING)
def fused_convolution(
    layer: LayerContext, x: Tensor, *more: Tensor, fields: _FusedGeometry
) -> list[Tensor]:
    return [fields.activate(y) for y in convolution(layer, x, *more, fields=fields)]


@dataclass(frozen=True)
class _FusedProduct(Product, _Fused):
    pass


@intel("InnerProduct")
def fused_inner_product(layer: LayerContext, x: Tensor, *, fields: _FusedProduct) -> Tensor:
    return fields.activate(inner_product(layer, x, fields=fields))


@dataclass(frozen=True)
class _PoolFields(PoolFields):
    kernel_size_3d: Sequence[Count] = ()
    stride_3d: Sequence[Count] = ()
    pad_3d: Sequence[Amount] = ()
    avg_include_pad: bool = True

    def average(self, x: Tensor, window: Window) -> Tensor:
        return average_pool(x, window, count_padding=self.avg_include_pad)


@intel("Pooling")
def pooling_3d(layer: LayerContext, x: Tensor, *, fields: _PoolFields) -> Tensor | list[Tensor]:
    merged = replace(
        fields,
        kernel_size=fields.kernel_size_3d or fields.kernel_size,
        stride=fields.stride_3d or fields.stride,
        pad=fields.pad_3d or fields.pad,
    )
    return pooling(layer, x, fields=merged)


@intel("Reshape")
def pixel_shuffle(
    layer: LayerContext,
    x: Tensor,
    *,
    pixelshuffler: Count = 1,
    shape: BlobShape | None = None,
    axis: int = 0,
    num_axes: int = -1,
) -> Tensor:
    if pixelshuffler > 1:
        return channels_to_pixels(x, pixelshuffler, "CRD")
    if shape is None:
        raise ConversionError("shape is missing")
    return reshape_axes(layer, x, shape=shape, axis=axis, num_axes=num_axes)


@intel("SpatialDropout", ignore="dropout_ratio")
def spatial_dropout(x: Tensor) -> Tensor:
    return x
