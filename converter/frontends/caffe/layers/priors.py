"""SSD's priors, and what the forks that lay them out otherwise share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ortops import kernels
from ortops.converter import limits
from ortops.converter.frontends.blocks import custom, yolo
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.frontends.common.parameters import Amount
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Dim, Operand, Tensor, current, op
from ortops.converter.graph.shapes import cast, concat, expand, nchw, product, reshape
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Grid:
    """The fields that place priors on a map."""

    clip: bool = False
    variance: Sequence[float] = (0.1,)
    img_size: Amount = 0
    img_h: Amount = 0
    img_w: Amount = 0
    step: float = 0.0
    step_h: float = 0.0
    step_w: float = 0.0
    offset: float = 0.5

    @property
    def steps(self) -> tuple[float, float]:
        return self.step_h or self.step, self.step_w or self.step

    def canvas(self, image: Tensor) -> tuple[Dim, Dim]:
        if bool(self.img_h) != bool(self.img_w) or bool(self.step_h) != bool(self.step_w):
            raise ConversionError("img_h needs img_w beside it, and step_h needs step_w")
        _, _, height, width = nchw(image)
        return self.img_h or self.img_size or height, self.img_w or self.img_size or width

    def scales(self, feature: Tensor, image: Tensor) -> tuple[Operand, Tensor]:
        """Return the (width, height) in pixels of a cell, and of the picture."""
        canvas, cells = cast(self.canvas(image)[::-1]), cast(nchw(feature)[:1:-1])
        return np.array(self.steps[::-1]) if all(self.steps) else canvas / cells, canvas


@dataclass(frozen=True)
class PriorFields(Grid):
    min_size: Sequence[float] = ()
    max_size: Sequence[float] = ()
    aspect_ratio: Sequence[float] = ()
    flip: bool = True

    def sizes(self) -> Array:
        """Return the (width, height) of a cell's priors, in SSD's order."""
        limits.check_parts(len(self.min_size) * (len(self.aspect_ratio) + 1), "priors in a cell")
        sizes = kernels.prior_sizes(self.min_size, self.max_size, self.aspect_ratio, self.flip)
        return np.stack(sizes, axis=1)


@caffe_layer("PriorBox")
def prior_box(feature: Tensor, image: Tensor, *, fields: PriorFields) -> Tensor:
    return regular_priors(feature, image, fields, fields.sizes())


def paired(first: Sequence[float], second: Sequence[float], names: str) -> Array:
    if len(first) != len(second) or not first:
        raise ConversionError(f"{names} must be equally many, and at least one each")
    return np.array([first, second]).T


def _check(feature: Tensor, grid: Grid, sizes: Array, count: int) -> Dim:
    """Return how many values the corners have, for `count` priors in a cell."""
    limits.check_parts(count, "priors in a cell")
    # One cell through the kernel refuses whatever it would refuse in a session.
    kernels.prior_box(
        (1, 1),
        (1, 1),
        width=sizes[:, 0],
        height=sizes[:, 1],
        variance=grid.variance,
        step=grid.steps,
        offset=grid.offset,
        backend="numpy",
    )
    values = product([*nchw(feature)[2:], count, 4])
    if isinstance(values, int):
        current().reserve(2, values)
    return values


def regular_priors(
    feature: Tensor, image: Tensor, grid: Grid, sizes: Array, offsets: Array | None = None
) -> Tensor:
    """Put each (width, height) at each (x, y) offset within every cell."""
    offsets = np.full((1, 2), grid.offset) if offsets is None else offsets
    values = _check(feature, grid, sizes, len(sizes) * len(offsets))
    lists = [*sizes.T, *offsets.T, grid.steps, np.resize(grid.variance, 4)]
    inputs: list[Operand] = [feature.dims[2:], grid.canvas(image)]
    inputs += [np.array(numbers, np.float32) for numbers in lists]
    return custom.python_node("PriorBox", inputs, {"clip": int(grid.clip)}, [[1, 2, values]])[0]


class Prior(NamedTuple):
    """One prior of a cell. Each pair is (x, y)."""

    size: Sequence[float] | Array
    offset: Sequence[float]  # in cells
    shift: Sequence[float] = (0, 0)  # in pixels, after that


def listed_priors(feature: Tensor, image: Tensor, grid: Grid, cell: Sequence[Prior]) -> Tensor:
    """Repeat a cell whose priors follow no pattern that the PriorBox op has."""
    sizes, offsets, shifts = (np.array(column, np.float32) for column in zip(*cell, strict=True))
    _check(feature, grid, sizes, len(cell))
    steps, canvas = grid.scales(feature, image)
    centres = (yolo.cell_positions(*feature.dims[2:]) + offsets) * steps + shifts
    return prior_blob(corners(centres / canvas, sizes / canvas), grid)


def prior_blob(priors: Tensor, grid: Grid) -> Tensor:
    """Put the variances behind [cells, priors, values], as PriorBox's top has them."""
    if len(grid.variance) not in (1, values := priors.fixed(2)):
        raise ConversionError(f"variance needs one value or {values}")
    priors = op.Clip(priors, 0.0, 1.0) if grid.clip else priors
    variances = expand(np.resize(np.array(grid.variance, np.float32), values), priors.dims)
    return reshape(concat([priors, variances], 0), [1, 2, product(priors.dims)])
