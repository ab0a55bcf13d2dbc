"""Ravi-Garg/Unsupervised_Depth_Estimation."""

from ortops.converter.frontends.blocks import matching
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    cast,
    check_joinable,
    narrow,
    nchw,
)

unsupervised_depth = caffe_layer.dialect("unsupervised_depth")


@unsupervised_depth("Warping")
def warp(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """A pixel is zero unless all four that it is mixed from lie in the picture."""
    height, width = nchw(x)[2:]
    check_joinable([narrow(x, 1, 0, 1), across, down])
    rows, columns = matching.pixel_grid(x)
    xs, ys = across + columns, down + rows
    inside = ~((xs < 0) | (ys < 0)) & (xs < cast([width - 1])) & (ys < cast([height - 1]))
    return matching.sample(x, ys, xs) * cast(inside)
