"""Rank candidate boxes and suppress those that overlap a better one.

Candidates stay in dense [groups, candidates] tables with a mask beside them. No tensor is ever
empty, and nothing depends on the order in which a runtime's NonMaxSuppression lists its picks.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ortops.converter.graph import Dim, Operand, Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    expand,
    product,
    reduce,
    reshape,
    split,
    unsqueeze,
)
from ortops.core.suppression import Overlap as Overlap

_TINY = 1e-30  # keeps 0 / 0 from becoming NaN
_FAR = -1e6  # a coordinate that no box reaches


def corners(centre: Tensor, size: Tensor) -> Tensor:
    half = size * 0.5
    return concat([centre - half, centre + half], -1)


def view(x: Tensor, dims: Sequence[Dim]) -> Tensor:
    """Reshape, without computing a lone unknown size such as the number of candidates."""
    if sum(isinstance(dim, Tensor) for dim in dims) != 1 or tuple(dims) == x.dims:
        return reshape(x, dims)
    return op.Reshape(x, [dim if isinstance(dim, int) else -1 for dim in dims]).shaped(dims)


def merge(x: Tensor, axes: int = 2) -> Tensor:
    """Merge the first axes."""
    return view(x, [product(x.dims[:axes]), *x.dims[axes:]])


def spread(values: Operand, like: Tensor) -> Tensor:
    return op.Expand(values, op.Shape(like)).shaped(like.dims)


def top(scores: Tensor, count: Dim) -> tuple[Tensor, Tensor]:
    """Return the highest scores along the last axis, best first, and their indices."""
    values, indices = op.several(2, "TopK", scores, _listed(count), axis=scores.rank - 1)
    dims = [*scores.dims[:-1], count]
    return values.shaped(dims), indices.shaped(dims)


def _listed(count: Dim) -> Operand:
    return count if isinstance(count, Tensor) else [count]


def best(scores: Tensor, threshold: float, limit: int | None = None) -> tuple[Tensor, Tensor]:
    """Sort each row of [groups, boxes], as far as any row is above the threshold."""
    passing = reduce("Sum", cast(scores > threshold), [1])
    count = op.Clip(reduce("Max", passing, [0], keep=False), 1.0, float(limit or 2**31))
    return top(scores, cast(count, INT64))


def take(table: Tensor, indices: Tensor) -> Tensor:
    """Pick rows from each group of [groups, rows, columns], by [groups, ...] indices."""
    groups, rows, _ = table.dims
    if groups != 1:
        indices = indices + unsqueeze(arange(groups) * rows, *range(1, indices.rank))
    return op.Gather(merge(table), indices, axis=0)


def suppress(boxes: Tensor, valid: Tensor, overlap: Overlap, limit: int | None = None) -> Tensor:
    """Mask the boxes of [groups, candidates, 4], sorted best first, that survive.

    Survivors past the first `limit` of a group may be left out.
    """
    if not overlap.is_plain:
        return _suppress_in_turn(boxes, valid, overlap, limit)
    count = valid.dims[1]
    place = cast(arange(count))
    if overlap.inclusive:
        boxes = boxes + np.array([0, 0, 1, 1])
    # A box without area overlaps nothing. ONNX would swap an inverted one's corners, and OpenCV 5
    # takes any two empty ones for the same, so each is moved to a place of its own.
    low, high = split(boxes, [2, 2], 2)
    apart = unsqueeze(place, 1) * np.array([2, 0, 2, 0]) + np.array([0, _FAR, 1, _FAR + 1])
    boxes = op.Where(reduce("Min", high - low, [2]) > 0, boxes, apart)
    # Places stand in for scores, so ties break alike everywhere. The first always takes part.
    priority = op.Where(valid, cast(count) - place, 0.5 - place)
    threshold = float(np.clip(overlap.iou_threshold, 0, 1))
    picks = op.NonMaxSuppression(
        boxes, unsqueeze(priority, 1), _listed(limit or count), [threshold], [0.0]
    )
    positions = reduce("Sum", op.Mul(picks, [count, 0, 1]), [1], keep=False)
    flat = merge(priority)
    picked = op.ScatterElements(spread(0.0, flat), positions, op.Gather(flat, positions))
    return view(picked, valid.dims) > 0.75


def _suppress_in_turn(boxes: Tensor, valid: Tensor, overlap: Overlap, limit: int | None) -> Tensor:
    groups, count = valid.dims
    others = Planes.of(boxes, overlap)

    def covered(first: Tensor, worst: Tensor, bar: Tensor) -> list[Tensor]:
        worst = op.Max(worst, overlaps(Planes.of(take(boxes, first), overlap), others, overlap))
        bar = op.Where(bar > 0.5, bar * overlap.eta, bar)
        return [worst > bar, worst, bar]

    bar = expand(float(overlap.iou_threshold), [groups, 1])
    return keep_in_turn(valid, limit or count, covered, expand(-1.0, valid.dims), bar)


def keep_in_turn(
    valid: Tensor, rounds: Dim, covered: Callable[..., Sequence[Tensor]], *state: Tensor
) -> Tensor:
    """Each round keeps the first box that is left along the last axis, and drops what it covers.

    `covered(index, *state)` returns the mask of those, then the next state.
    """
    place = arange(valid.dims[-1])

    def step(_: Tensor, left: Tensor, kept: Tensor, *state: Tensor) -> list[Tensor]:
        first = op.ArgMax(cast(left), axis=valid.rank - 1)
        chosen = op.Equal(place, first) & left
        dropped, *next_state = covered(first, *state)
        return [left & ~chosen & ~dropped, kept | chosen, *next_state]

    def any_left(left: Tensor, *_: Tensor) -> Tensor:
        return reduce("Max", cast(left), range(valid.rank), keep=False) > 0.5

    return loop(rounds, [valid, valid & ~valid, *state], step, any_left)[1]


class Planes(NamedTuple):
    """Boxes as one table for each coordinate; runtimes are slow on a last axis of two."""

    low: list[Tensor]
    high: list[Tensor]
    middle: list[Tensor]
    area: Tensor

    @classmethod
    def of(cls, boxes: Tensor, overlap: Overlap) -> Self:
        """Take apart [..., 4]. An inverted box gets no area."""
        left, top, right, bottom = (op.Gather(boxes, i, axis=boxes.rank - 1) for i in range(4))
        right, bottom = (
            op.Max(right + overlap.inclusive, left),
            op.Max(bottom + overlap.inclusive, top),
        )
        middle = [(left + right) * 0.5, (top + bottom) * 0.5]
        return cls([left, top], [right, bottom], middle, (right - left) * (bottom - top))


def overlaps(kept: Planes, others: Planes, overlap: Overlap) -> Tensor:
    """Return what is compared with the threshold, for boxes that broadcast."""
    axes = (0, 1)
    width, height = (
        op.Relu(op.Min(others.high[a], kept.high[a]) - op.Max(others.low[a], kept.low[a]))
        for a in axes
    )
    shared, area = width * height, kept.area + _TINY
    if overlap.over != "union":
        return shared / (area if overlap.over == "kept" else op.Min(others.area + _TINY, area))
    iou = shared / (others.area + area - shared)
    if overlap.distance_power is None:
        return iou
    dx, dy = (others.middle[a] - kept.middle[a] for a in axes)
    wide, tall = (
        op.Max(others.high[a], kept.high[a]) - op.Min(others.low[a], kept.low[a]) for a in axes
    )
    ratio = (dx * dx + dy * dy) / (wide * wide + tall * tall + _TINY)
    # Several times faster than Pow.
    return iou - op.Exp(op.Log(ratio + _TINY) * overlap.distance_power)
