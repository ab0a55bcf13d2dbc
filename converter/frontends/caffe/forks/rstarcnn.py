"""gkioxari/caffe-fast-rcnn, of R*CNN, which scores a region with the best of those around it."""

from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import check_joinable, reduce, reshape, unsqueeze

rstarcnn = caffe_layer.dialect("rstarcnn")


@rstarcnn("MIL")
def best_context(scores: Tensor, *, context_per_roi: Count) -> Tensor:
    count, classes = scores.dims[0] // context_per_roi, scores.fixed(1)
    groups = reshape(scores, [count, context_per_roi, classes, 1, 1])
    return reduce("Max", groups, [1], keep=False)


@rstarcnn("Sum")
def total(first: Tensor, second: Tensor, *more: Tensor) -> Tensor:
    """Trailing axes of one do not count. With one bottom, it would be another fork's layer."""
    terms = [unsqueeze(x, *range(x.rank, 4)) for x in (first, second, *more)]
    check_joinable(terms)
    return reshape(op.Sum(*terms), first.dims)
