"""xw-hu/CF-Caffe, of the direction-aware nets that find shadows."""

from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import resampling
from ortops.converter.frontends.blocks.convolution import per_group
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import check_joinable, expand, nchw, transpose

cf_caffe = caffe_layer.dialect("cf_caffe")


@cf_caffe("IRNN", ignore="weight_fixed lr_multi max_gradient")
def four_sweeps(layer: LayerContext, x: Tensor, *, initial_value: float = 1.0) -> list[Tensor]:
    """Run a ReLU recurrence leftwards, upwards, rightwards and downwards."""
    nchw(x)
    gains = layer.weights(4 * x.fixed(1), default=lambda shape: np.full(shape, initial_value))
    left, up, right, down = gains.reshape(4, -1, 1)
    return [
        resampling.mirror(_sweep(resampling.mirror(x, 3), 3, left), 3),
        resampling.mirror(_sweep(resampling.mirror(x, 2), 2, up), 2),
        _sweep(x, 3, right),
        _sweep(x, 2, down),
    ]


def _sweep(x: Tensor, axis: int, gain: Array) -> Tensor:
    def step(index: Tensor, state: Tensor) -> list[Tensor]:
        return [op.Relu(state * gain + op.Gather(x, index, axis=axis))] * 2

    _, lines = loop(x.dims[axis], [expand(0.0, [*x.dims[:2], x.dims[5 - axis]])], step)
    return transpose(lines, 1, 2, *((0, 3) if axis == 2 else (3, 0))).shaped(x.dims)


@cf_caffe("EltwiseAdv", params="eltwise_param", ignore="stable_prod_grad")
def gated(x: Tensor, gates: Tensor, *, operation: Literal["PROD"]) -> Tensor:
    """Each gate serves a run of channels."""
    check_joinable([x, gates], apart_from=1)
    run = per_group(x.fixed(1), gates.fixed(1))
    return x * op.Gather(gates, np.arange(x.fixed(1)) // run, axis=1)


@cf_caffe("InterpAdvance")
def interpolate(x: Tensor, like: Tensor) -> Tensor:
    return resampling.bilinear(x, *nchw(like)[2:], align_corners=True)
