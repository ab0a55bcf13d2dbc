"""Rank candidate boxes and suppress those that overlap a better one.

Candidates stay in dense [groups, candidates] tables with a mask beside them. No tensor is ever
empty, and nothing depends on the order in which a runtime's NonMaxSuppression lists its picks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    expand,
    reduce,
    reshape,
    split,
    unsqueeze,
)

_TINY = 1e-30  # keeps 0 / 0 from becoming NaN


@dataclass(frozen=True)
class Overlap:
    """When one box suppresses another."""

    threshold: float
    eta: float = 1.0  # shrinks the threshold after each kept box, while it is above 0.5
    distance_power: float | None = None  # subtracts (distance² / diagonal²) ** this from the IoU


def corners(centre: Tensor, size: Tensor) -> Tensor:
    half = size * 0.5
    return concat([centre - half, centre + half], -1)


def best(scores: Tensor, threshold: float, limit: int | None = None) -> tuple[Tensor, Tensor]:
    """Sort each row of [groups, boxes], as far as any row is above the threshold."""
    passing = reduce("Sum", cast(scores > threshold), [1])
    count = op.Clip(reduce("Max", passing, [0], keep=False), 1.0, float(limit or 2**31))
    values, indices = op.several(2, "TopK", scores, cast(count, INT64), axis=1)
    dims = [scores.dims[0], None]
    return values.shaped(dims), indices.shaped(dims)


def take(table: Tensor, indices: Tensor) -> Tensor:
    """Pick rows from each group of [groups, rows, columns]."""
    groups, rows, columns = table.dims
    flat = reshape(table, [groups * rows, columns])
    return op.Gather(flat, indices + unsqueeze(arange(groups) * rows, 1), axis=0)


def marked(like: Tensor, positions: Tensor) -> Tensor:
    """Return a mask in the shape of `like` that is true at these flat positions."""
    groups, count = like.dims
    ones = expand(1.0, positions.dims)
    flat = op.ScatterElements(expand(0.0, [groups * count]), positions, ones, axis=0)
    return reshape(flat, like.dims) > 0.5


def suppress(boxes: Tensor, valid: Tensor, overlap: Overlap, limit: int | None = None) -> Tensor:
    """Mask the boxes of [groups, candidates, 4], sorted best first, that survive.

    Survivors past the first `limit` of a group may be left out.
    """
    low, high = split(boxes, [2, 2], 2)
    high = op.Max(high, low)  # an inverted box overlaps nothing; ONNX would swap its corners
    if overlap.eta < 1 or overlap.distance_power is not None:
        return _suppress_in_turn(concat([low, high], 2), valid, overlap)
    count = valid.dims[1]
    place = cast(arange(count))
    # Boxes without area stay out, since OpenCV 5 takes any two of them for the same.
    solid = reduce("Min", high - low, [2], keep=False) > 0
    # Places stand in for scores, so ties break alike everywhere. The first always takes part.
    priority = op.Where(valid & solid | (place < 0.5), cast(count) - place, -1.0)
    picks = op.NonMaxSuppression(
        concat([low, high], 2),
        unsqueeze(priority, 1),
        [limit] if limit else [count],
        [float(np.clip(overlap.threshold, 0, 1))],
        [0.0],
    )
    group, candidate = op.Gather(picks, 0, axis=1), op.Gather(picks, 2, axis=1)
    return (marked(valid, group * count + candidate) | ~solid) & valid


def _suppress_in_turn(boxes: Tensor, valid: Tensor, overlap: Overlap) -> Tensor:
    """Each round keeps every group's best box that is left, and drops what it overlaps."""
    groups, count = valid.dims
    place, others = arange(count), _Planes.of(boxes)

    def step(_: Tensor, left: Tensor, kept: Tensor, worst: Tensor, bar: Tensor) -> list[Tensor]:
        first = op.ArgMax(cast(left), axis=1)
        chosen = op.Equal(place, first) & left
        shared = _overlaps(_Planes.of(take(boxes, first)), others, overlap.distance_power)
        worst = op.Max(worst, shared)
        bar = op.Where(bar > 0.5, bar * overlap.eta, bar)
        return [left & ~chosen & ~(worst > bar), kept | chosen, worst, bar]

    def any_left(left: Tensor, *_: Tensor) -> Tensor:
        return reduce("Max", cast(left), [0, 1], keep=False) > 0.5

    bar = expand(float(overlap.threshold), [groups, 1])
    state = [valid, valid & ~valid, expand(-1.0, valid.dims), bar]
    return loop(count, state, step, any_left)[1]


class _Planes(NamedTuple):
    """Boxes as [groups, candidates] tables; runtimes are slow on a last axis of two."""

    low: list[Tensor]
    high: list[Tensor]
    middle: list[Tensor]
    area: Tensor

    @classmethod
    def of(cls, boxes: Tensor) -> "_Planes":
        left, top, right, bottom = (op.Gather(boxes, index, axis=2) for index in range(4))
        middle = [(left + right) * 0.5, (top + bottom) * 0.5]
        return cls([left, top], [right, bottom], middle, (right - left) * (bottom - top))


def _overlaps(one: _Planes, others: _Planes, distance_power: float | None) -> Tensor:
    axes = (0, 1)
    width, height = (
        op.Relu(op.Min(others.high[a], one.high[a]) - op.Max(others.low[a], one.low[a]))
        for a in axes
    )
    shared = width * height
    iou = shared / (others.area + (one.area + _TINY) - shared)
    if distance_power is None:
        return iou
    dx, dy = (others.middle[a] - one.middle[a] for a in axes)
    wide, tall = (
        op.Max(others.high[a], one.high[a]) - op.Min(others.low[a], one.low[a]) for a in axes
    )
    ratio = (dx * dx + dy * dy) / (wide * wide + tall * tall + _TINY)
    return iou - op.Exp(op.Log(ratio + _TINY) * distance_power)  # several times faster than Pow
