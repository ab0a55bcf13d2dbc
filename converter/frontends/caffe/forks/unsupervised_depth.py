"""Ravi-Garg/Unsupervised_Depth_Estimation."""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    flatten,
    narrow,
    nchw,
    reshape,
    transpose,
    unsqueeze,
)

unsupervised_depth = caffe_layer.dialect("unsupervised_depth")


@unsupervised_depth("Warping")
def warp(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """A pixel is zero unless all four that it is mixed from lie in the picture."""
    batch, channels, height, width = nchw(x)
    check_joinable([narrow(x, 1, 0, 1), across, down])
    count = batch * height * width
    xs = reshape(across + cast(arange(width)), [count, 1])
    ys = reshape(down + unsqueeze(cast(arange(height)), 1), [count, 1])
    inside = ~((xs < 0) | (ys < 0)) & (xs < cast([width - 1])) & (ys < cast([height - 1]))
    images = unsqueeze(arange(count) // (height * width), 1)
    samples = flatten(regions.bilinear(x, images, ys, xs)) * cast(inside)
    return transpose(reshape(samples, [batch, height, width, channels]), 0, 3, 1, 2)
