"""torrvision/caffe, of CRF-RNN: the mean-field iterations of a dense CRF. Its Crop is HED's."""

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks.lattice import Lattice
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Positive
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.frontends.common.weights import Default
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    concat,
    narrow,
    nchw,
    reshape,
    transpose,
    unsqueeze,
)

crfrnn = caffe_layer.dialect("crfrnn")


@crfrnn(
    "MultiStageMeanfield",
    # These only set where training starts.
    ignore="compatibility_mode threshold force_cpu spatial_filter_weight bilateral_filter_weight",
)
def mean_field(
    layer: LayerContext,
    unary: Tensor,
    start: Tensor,
    picture: Tensor,
    *,
    theta_alpha: Positive = 10.0,
    theta_beta: Positive = 10.0,
    theta_gamma: Positive = 10.0,
    num_iterations: Count = 1,
    spatial_filter_weights_str: str = "",
    bilateral_filter_weights_str: str = "",
) -> Tensor:
    batch, _, height, width = nchw(unary)
    classes, pixels = unary.fixed(1), height * width
    require_equal(batch, 1, "it takes one picture at a time, as in its fork")
    limits.check_parts(num_iterations, "iterations")
    check_joinable([unary, start])
    check_joinable([unary, picture], apart_from=1)

    def rows(x: Tensor) -> Tensor:
        return transpose(reshape(x, [x.fixed(1), pixels]), 1, 0)

    def diagonal(written: str) -> Default | None:
        return (lambda _: np.diag(np.array(written.split(), np.float32))) if written else None

    spatial, bilateral = (
        layer.weights(classes, classes, default=diagonal(written))
        for written in (spatial_filter_weights_str, bilateral_filter_weights_str)
    )
    potts = diagonal("-1 " * classes) if spatial_filter_weights_str else None
    compatibility = layer.weights(classes, classes, default=potts)
    index = unsqueeze(arange(pixels), 1)
    places = cast(concat([index % width, index // width], 1))
    colours = rows(narrow(picture, 1, 0, 3))
    near = Lattice(places / theta_gamma)
    alike = Lattice(concat([places / theta_alpha, colours / theta_beta], 1))
    scores, unary_rows = rows(start), rows(unary)
    for _ in range(num_iterations):
        beliefs = op.Softmax(scores, axis=1)
        message = op.MatMul(near.average(beliefs), spatial.T)
        message += op.MatMul(alike.average(beliefs), bilateral.T)
        scores = unary_rows - op.MatMul(message, compatibility.T)
    return reshape(transpose(scores, 1, 0), [1, classes, height, width])
