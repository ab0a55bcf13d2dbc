"""NVlabs/PWC-Net, which extends FlowNet's fork. Its Warp takes a flow."""

from ortops.converter.frontends.blocks.matching import warp
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

pwcnet = caffe_layer.dialect("pwcnet")


@pwcnet("Warp")
def warp_by_flow(x: Tensor, flow: Tensor) -> Tensor:
    return warp(x, flow, reach=0.0)
