"""daerduoCarey/SpatialTransformerLayer."""

from typing import Literal

from ortops.converter.frontends.blocks.matching import sample
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import arange, cast, expand, nchw, reshape, split, unsqueeze

spatial_transformer = caffe_layer.dialect("spatial_transformer")


@spatial_transformer("SpatialTransformer", params="st_param", ignore="to_compute_dU")
def transform(
    x: Tensor,
    theta: Tensor,
    *,
    transform_type: Literal["affine"] = "affine",
    sampler_type: Literal["bilinear"] = "bilinear",
    output_H: Count | None = None,
    output_W: Count | None = None,
    theta_1_1: float | None = None,
    theta_1_2: float | None = None,
    theta_1_3: float | None = None,
    theta_2_1: float | None = None,
    theta_2_2: float | None = None,
    theta_2_3: float | None = None,
) -> Tensor:
    """The matrix maps (row, column, 1), each from -1 to 1. Its bottom fills what is not written."""
    batch, _, height, width = nchw(x)
    written = [theta_1_1, theta_1_2, theta_1_3, theta_2_1, theta_2_2, theta_2_3]
    count = written.count(None)
    free = iter(split(reshape(theta, [batch, count, 1, 1]), [1] * count, 1))
    a, b, c, d, e, f = (next(free) if v is None else expand(v, [batch, 1, 1, 1]) for v in written)
    u, v = (cast(arange(n)) * 2 / cast([n]) - 1 for n in (output_H or height, output_W or width))
    u = unsqueeze(u, 1)
    rows = (a * u + b * v + c + 1) / 2 * cast([height])
    return sample(x, rows, (d * u + e * v + f + 1) / 2 * cast([width]))
