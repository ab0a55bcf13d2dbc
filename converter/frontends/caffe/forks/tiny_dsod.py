"""lyxok1/Tiny-DSOD: an Upsample that brings its second bottom to the size of its first."""

from ortops.converter.frontends.caffe.forks.segnet import has_mask
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import INT64, arange, cast, nchw, unsqueeze

tiny_dsod = caffe_layer.dialect("tiny_dsod")


def _has_two_maps(clues: Clues) -> str | None:
    two = len(clues.record.inputs) == 2 and not has_mask(clues)
    return "an Upsample of two maps" if two else None


@tiny_dsod("Upsample", when=_has_two_maps)
def upsample(like: Tensor, x: Tensor) -> Tensor:
    """Linear between aligned last pixels. Before the first, the fork extrapolates."""
    require_equal(nchw(like)[1], nchw(x)[1], "its bottoms must have the same channels")
    for axis in (2, 3):
        old, new = x.dims[axis], like.dims[axis]
        places, last = cast(arange(new) + 1) * cast([old]) / cast([new]) - 1, cast([old - 1])
        low = op.Floor(op.Relu(places))
        shares = 1 + low - places, (places - low) * cast(low < last)
        first, second = (
            op.Gather(x, cast(index, INT64), axis=axis) * unsqueeze(share, *range(1, 4 - axis))
            for index, share in zip((low, op.Min(low + 1, last)), shares, strict=True)
        )
        x = first + second
    return x
