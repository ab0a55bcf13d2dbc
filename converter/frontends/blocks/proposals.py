"""Region proposals: boxes in pixels that are moved from anchors, ranked and thinned out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, suppress, take
from ortops.converter.frontends.blocks.tables import listed
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.graph import Array, Operand, Tensor, current, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError


class Proposals(NamedTuple):
    """Corners as [N, boxes, 4], and scores as [N, boxes]. A dropped box has the lowest score."""

    boxes: Tensor
    scores: Tensor

    @staticmethod
    def joined(parts: Sequence["Proposals"]) -> "Proposals":
        return Proposals(*(concat(column, 1) for column in zip(*parts, strict=True)))

    def clipped(self, image_info: Tensor) -> "Proposals":
        return self._replace(boxes=clip_to_image(self.boxes, image_info))

    def smaller_than(self, least: Operand) -> Tensor:
        """Mark the boxes that span fewer pixels than this, or than this (width, height)."""
        low, high = split(self.boxes, [2, 2], 2)
        return reduce("Min", high - low + 1 - least, [2], keep=False) < 0

    def without(self, dropped: Tensor) -> "Proposals":
        return self._replace(scores=op.Where(dropped, LOWEST, self.scores))

    def best(self, limit: int) -> "Proposals":
        """Sort them by falling score. Here and below, a limit of 0 is none."""
        scores, indices = best(self.scores, LOWEST, limit)
        return Proposals(take(self.boxes, indices), scores)

    def suppressed(self, overlap: Overlap, limit: int) -> "Proposals":
        return self.without(~suppress(self.boxes, self.scores > LOWEST, overlap, limit))

    def table(self) -> Tensor:
        """Return [N, boxes, 6]: the picture's index, the corners and the score."""
        images = unsqueeze(cast(arange(self.scores.dims[0])), 1, 2)
        columns = [expand(images, [*self.scores.dims, 1]), self.boxes, unsqueeze(self.scores, 2)]
        return concat(columns, 2)

    def rows(self, otherwise: Sequence[float] | None = None) -> Tensor:
        """List the table's rows that are left, or else the one row `otherwise`."""
        spare = np.array([otherwise]) if otherwise else None
        return listed(flatten(self.table(), 0, 2), flatten(self.scores, 0) > LOWEST, spare)


def anchor_sizes(
    base: float,
    ratios: Sequence[float],
    scales: Sequence[float],
    rounded: Callable[[Array], Array] = np.round,
) -> Array:
    """Return the (width, height) of a cell's anchors, which are rounded before they are scaled."""
    if min([*ratios, *scales], default=0) <= 0:
        raise ConversionError("its anchors' ratios and scales must be positive")
    current().reserve(len(ratios), len(scales), 2)
    widths = rounded(np.sqrt(base**2 / np.array(ratios)))
    shapes = np.stack([widths, rounded(widths * np.array(ratios))], axis=1)
    return np.reshape(shapes[:, None] * np.array(scales)[:, None], (-1, 2))


def halves_up(values: Array) -> Array:
    return np.asarray(np.floor(values + 0.5))


def by_anchor(
    layer: LayerContext, scores: Tensor, deltas: Tensor, anchors: int, values: int = 4
) -> tuple[Tensor, Tensor]:
    """Return a region proposal network's objectness [1, boxes], and [1, cells, anchors, values]."""
    batch, _, height, width = nchw(scores)
    if isinstance(batch, int) and batch > 1:
        raise ConversionError(f"it takes one picture at a time, not {batch}")
    layer.ties_size(scores, slice(1))
    if (scores.fixed(1), deltas.fixed(1)) != (2 * anchors, values * anchors):
        raise ConversionError(f"{anchors} anchors do not fit {scores.shape} and {deltas.shape}")
    objectness = transpose(narrow(scores, 1, anchors, anchors), 0, 2, 3, 1)
    table = reshape(transpose(deltas, 0, 2, 3, 1), [1, height * width, anchors, values])
    return reshape(objectness, [1, height * width * anchors]), table


def from_anchors(
    layer: LayerContext, scores: Tensor, deltas: Tensor, anchors: Array, stride: int, base: int
) -> Proposals:
    """Move each cell's anchors, which are centred on a square of `base` at the cell's corner."""
    objectness, table = by_anchor(layer, scores, deltas, len(anchors))
    centres = yolo.cell_positions(*scores.dims[2:]) * stride + base / 2
    return Proposals(flatten(moved(centres, anchors, table), 1, 3), objectness)


def moved(centres: Tensor, sizes: Operand, deltas: Tensor) -> Tensor:
    """Return the corners that R-CNN's four deltas make of boxes."""
    shift, growth = split(deltas, [2, 2], -1)
    return corners(shift * sizes + centres, op.Exp(growth) * sizes)


def moved_regions(boxes: Tensor, deltas: Tensor) -> Tensor:
    """The same from corners, which cover both of their end pixels."""
    low, high = split(boxes, [2, 2], -1)
    sizes = high - low + 1
    return moved(low + sizes * 0.5, sizes, deltas)


def info(image_info: Tensor, *fields: int) -> Tensor:
    """Pick from `im_info`: 0 is the picture's height, 1 its width and 2 its scale."""
    values = flatten(image_info, 0)
    if (values.sizes[0] or np.inf) <= max(fields):
        raise ConversionError(f"im_info needs {max(fields) + 1} values, not {image_info.shape}")
    return op.Gather(values, list(fields))


def clip_to_image(boxes: Tensor, image_info: Tensor) -> Tensor:
    return op.Min(op.Relu(boxes), info(image_info, 1, 0, 1, 0) - 1)


def regions_and_scores(layer: LayerContext, rows: Tensor) -> list[Tensor]:
    """The second top is optional."""
    return [*split(rows, [5, 1], 1)][: layer.top_count]
