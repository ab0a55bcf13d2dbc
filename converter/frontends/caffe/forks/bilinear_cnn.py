"""gy20073/compact_bilinear_pooling. CompactBilinear, which draws random numbers, is refused."""

from ortops.converter.frontends.caffe.layers.normalization import unit_samples
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    check_joinable,
    flatten,
    nchw,
    reshape,
    transpose,
)

bilinear_cnn = caffe_layer.dialect("bilinear_cnn")


@bilinear_cnn("Bilinear")
def outer_products(x: Tensor, y: Tensor) -> Tensor:
    check_joinable([x, y], apart_from=1)
    sums = op.MatMul(flatten(x, 2), transpose(flatten(y, 2), 0, 2, 1))
    return reshape(sums, [x.dims[0], nchw(x)[1] * y.dims[1], 1, 1])


@bilinear_cnn("SignedSqrt")
def signed_root(x: Tensor) -> Tensor:
    return op.Sign(x) * op.Sqrt(abs(x))


@bilinear_cnn("L2Normalize")
def normalize(x: Tensor) -> Tensor:
    return unit_samples(x, 1e-7)
