"""yiwenguo/Dynamic-Network-Surgery: pruned layers that keep a mask for each blob."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortops.converter.frontends.caffe.layers.convolution import (
    Geometry,
    Learned,
    Product,
    convolution,
    inner_product,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor
from ortops.errors import ConversionError

network_surgery = caffe_layer.dialect("network_surgery")

_PRUNING = "gamma power iter_stop c_rate weight_mask_filler bias_mask_filler"


@dataclass(frozen=True)
class _Masked(Learned):
    def learned(
        self, layer: LayerContext, shape: Sequence[int], filters: int
    ) -> tuple[Array, Array | None]:
        kernel, bias = super().learned(layer, shape, filters)
        if bias is None:
            raise ConversionError("it needs a bias, as in its fork")
        masks = layer.weights(*shape), layer.weights(filters)
        if layer.lowering.weights.are_blank:
            return kernel, bias
        return kernel * masks[0], bias * masks[1]


@dataclass(frozen=True)
class _Geometry(_Masked, Geometry):
    pass


@dataclass(frozen=True)
class _Product(_Masked, Product):
    pass


@network_surgery("CConvolution", params="convolution_param cconvolution_param", ignore=_PRUNING)
def masked_convolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> list[Tensor]:
    return convolution(layer, x, fields=fields)


@network_surgery(
    "CInnerProduct", params="inner_product_param cinner_product_param", ignore=_PRUNING
)
def masked_inner_product(layer: LayerContext, x: Tensor, *, fields: _Product) -> Tensor:
    return inner_product(layer, x, fields=fields)
