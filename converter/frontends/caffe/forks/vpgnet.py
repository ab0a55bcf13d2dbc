"""SeokjuLee/VPGNet, which has its Tiling from Stanford's nets for driving."""

from ortops.converter.frontends.blocks.resampling import (
    channels_to_pixels,
)
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

vpgnet = caffe_layer.dialect("vpgnet")


@vpgnet("Tiling")
def tiling(x: Tensor, *, tile_dim: Count) -> Tensor:
    return channels_to_pixels(x, tile_dim, "CRD")
