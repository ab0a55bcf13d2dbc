"""junyanz/interactive-deep-colorization: the layer that spreads its global hints over a map."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    expand,
    nchw,
)

ideepcolor = caffe_layer.dialect("ideepcolor")


@ideepcolor("Python:SpatialRepLayer", ignore="param_str")
def spread(x: Tensor, like: Tensor) -> Tensor:
    for size in nchw(x)[2:]:
        require_equal(size, 1, f"its first bottom must be one pixel, not {x.shape}")
    return expand(x, [*x.dims[:2], *nchw(like)[2:]])
