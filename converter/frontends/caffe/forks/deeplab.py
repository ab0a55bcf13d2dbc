"""DeepLab's dense CRF, as in Chrisding/seal. DeepLab's Interp is in PSPNet's file."""

from collections.abc import Callable, Sequence

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks.lattice import Lattice
from ortops.converter.frontends.common.parameters import Amount, Positive
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    pad,
    reduce,
    reshape,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError

deeplab = caffe_layer.dialect("deeplab")


@deeplab("DenseCRF")
def dense_crf(
    scores: Tensor,
    size: Tensor,
    picture: Tensor,
    *,
    max_iter: Amount = 10,
    pos_w: Sequence[float] = (),
    pos_xy_std: Sequence[Positive] = (),
    bi_w: Sequence[float] = (),
    bi_xy_std: Sequence[Positive] = (),
    bi_rgb_std: Sequence[Positive] = (),
    output_probability: bool = True,
) -> Tensor:
    """`size` is the height and width of the picture inside its padding, where the result is 0."""
    batch, _, height, width = nchw(scores)
    require_equal(batch, 1, "it takes one picture at a time")
    check_joinable([scores, picture], apart_from=1)
    if len(pos_w) != len(pos_xy_std) or not len(bi_w) == len(bi_xy_std) == len(bi_rgb_std):
        raise ConversionError("each of its kernels needs a weight and its deviations")
    limits.check_parts(max_iter * max(1, len(pos_w) + len(bi_w)), "filters")
    index = unsqueeze(arange(height * width), 1)
    places = cast(concat([index % width, index // width], 1))
    is_inside = reduce("Min", cast(places < op.Gather(flatten(size, 0), [1, 0])), [1], keep=False)
    inside = flatten(op.NonZero(is_inside).shaped([1, None]), 0)

    def rows(x: Tensor) -> Tensor:
        return op.Gather(transpose(reshape(x, [x.fixed(1), height * width]), 1, 0), inside)

    places, colours, unary = op.Gather(places, inside), rows(narrow(picture, 1, 0, 3)), rows(scores)
    filters = [_filter(places / reach) for reach in pos_xy_std]
    for reach, likeness in zip(bi_xy_std, bi_rgb_std, strict=True):
        filters.append(_filter(concat([places / reach, colours / likeness], 1)))
    beliefs = op.Softmax(unary, axis=1)
    for _ in range(max_iter):
        kernels = zip([*pos_w, *bi_w], filters, strict=True)
        messages = (average(beliefs) * weight for weight, average in kernels)
        beliefs = op.Softmax(op.Sum(unary, *messages), axis=1)
    if not output_probability:
        beliefs = op.Log(op.Max(beliefs, float(np.finfo(np.float32).tiny)))
    blank = expand(0.0, [height * width, scores.fixed(1)])
    return reshape(transpose(op.ScatterND(blank, unsqueeze(inside, 1), beliefs), 1, 0), scores.dims)


def _filter(features: Tensor) -> Callable[[Tensor], Tensor]:
    """The fork takes points in fours, and fills up with weightless ones that widen the lattice."""
    count = features.dims[0]
    filler = op.Gather(features, [0]) * cast(cast([count % 4]) < 0.5)
    lattice = Lattice(concat([features, filler], 0))
    weights = lattice.average(pad(expand(1.0, [count, 1]), [0, 0], [1, 0]))

    def average(rows: Tensor) -> Tensor:
        means = lattice.average(pad(rows, [0, 0], [1, 0])) / weights
        return op.Gather(means, arange(count))

    return average
