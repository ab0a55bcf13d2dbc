"""yjxiong/caffe, of Temporal Segment Networks and ECO. Its BN is in PSPNet's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from ortops.converter.frontends.caffe.layers.normalization import unit_samples
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, reduce, split

tsn = caffe_layer.dialect("tsn")

Fold = Enum("Fold", {"SUM": 1, "MEAN": 4, "TOPK": 5})


@dataclass(frozen=True)
class _Reduction:
    operation: Fold = Fold.SUM
    axis: int = 0
    k: Count = 1


@tsn("BatchReduction")
def batch_reduction(
    x: Tensor,
    *,
    reduction_param: _Reduction | None = None,
    level: Sequence[Count] = (1,),
    pos: Unsupported = False,
) -> Tensor:
    """Fold one axis: whole, or in runs of level² entries."""
    fields = reduction_param or _Reduction()
    axis, kind = x.axis(fields.axis), "Sum" if fields.operation is Fold.SUM else "Mean"
    if fields.operation is Fold.TOPK:
        x, level = op.several(2, "TopK", x, [fields.k], axis=axis)[0], [1]
    if list(level) == [1]:
        return reduce(kind, x, [axis], keep=False)
    return concat(
        [reduce(kind, run, [axis]) for run in split(x, [n * n for n in level], axis)], axis
    )


@tsn("Normalize", when=never)
def normalize(x: Tensor) -> Tensor:
    return unit_samples(x, 0.0)
