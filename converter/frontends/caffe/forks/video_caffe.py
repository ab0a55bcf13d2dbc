"""chuckcho/video-caffe: cuDNN's convolution and pooling, with their sizes as shapes."""

from dataclasses import dataclass, replace
from typing import Any

from ortops.converter.frontends.caffe.layers.convolution import (
    Geometry,
    convolution,
)
from ortops.converter.frontends.caffe.layers.pooling import PoolFields, pooling
from ortops.converter.frontends.caffe.messages import BlobShape
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

video_caffe = caffe_layer.dialect("video_caffe")


@dataclass(frozen=True)
class _Shapes:
    kernel_shape: BlobShape | None = None
    stride_shape: BlobShape | None = None
    pad_shape: BlobShape | None = None

    @property
    def sizes(self) -> dict[str, Any]:
        given = {"kernel_size": self.kernel_shape, "stride": self.stride_shape}
        sizes = {key: shape.dim for key, shape in given.items() if shape}
        pads = self.pad_shape.dim if self.pad_shape else ()
        if any(n < 1 for dims in sizes.values() for n in dims) or min(pads, default=0) < 0:
            raise ConversionError(
                "its kernel and stride must be positive, and its pad not negative"
            )
        return sizes | {"pad": pads}


@dataclass(frozen=True)
class _Geometry(Geometry, _Shapes):
    pass


@dataclass(frozen=True)
class _PoolFields(PoolFields, _Shapes):
    pass


@video_caffe("NdConvolution", params="convolution_param")
def nd_convolution(layer: LayerContext, x: Tensor, *, fields: _Geometry) -> list[Tensor]:
    return convolution(layer, x, fields=replace(fields, **fields.sizes))


@video_caffe("NdPooling", params="pooling_param")
def nd_pooling(layer: LayerContext, x: Tensor, *, fields: _PoolFields) -> Tensor | list[Tensor]:
    return pooling(layer, x, fields=replace(fields, **fields.sizes))
