"""twhui/LiteFlowNet, which extends FlowNet's fork. Its Warp takes places, made with a Grid."""

from ortops.converter.frontends.blocks.matching import pixel_grid, rows_and_columns, sample
from ortops.converter.frontends.caffe.layers.activations import exp
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import concat, expand, reduce

liteflownet = caffe_layer.dialect("liteflownet")


def _has_grid(clues: Clues) -> str | None:
    earlier = clues.definition.needed(clues.record.inputs[1:])
    return "a Warp that reads a Grid" if any(r.type == "Grid" for r in earlier) else None


@liteflownet("Warp", when=_has_grid)
def read_at(x: Tensor, places: Tensor) -> Tensor:
    return sample(x, *rows_and_columns(x, places))


@liteflownet("Grid")
def grid(x: Tensor) -> Tensor:
    return concat([expand(part, [x.dims[0], 1, *x.dims[2:]]) for part in pixel_grid(x)[::-1]], 1)


@liteflownet("NegSquare")
def negative_square(x: Tensor) -> Tensor:
    return -(x * x)


@liteflownet("ExpMax", params="expmax_param")
def exp_below_max(
    x: Tensor, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0
) -> Tensor:
    """Each picture is treated alike; the fork subtracts the maximum from its first alone."""
    return exp(x - reduce("Max", x, [x.axis(1)]), base=base, scale=scale, shift=shift)
