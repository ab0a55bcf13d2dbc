"""Choose the integers that stand for each tensor: their step and their zero point."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ortops.converter.graph import Array, Tensor
from ortops.converter.passes.precision.int8.equalization import equalize
from ortops.converter.passes.precision.int8.operations import (
    MOVES,
    UNBOUNDED,
    Operation,
    connected,
    is_private,
)
from ortops.converter.passes.precision.statistics import Observed, Statistics

_CLIPPING_WEIGHT = 50  # a peak has neighbours that are clipped too, and matters more than most
_FLAT = 6.5  # Sigmoid and Mish are flat beyond this, to within 0.01


@dataclass(frozen=True)
class Grid:
    """A value of channel c is (integer - zero) * step / gains[c]."""

    step: np.float32
    zero: np.uint8 | np.int8
    gains: Array


def choose_grids(
    operations: Sequence[Operation], seen: Observed, *, symmetric: bool
) -> dict[Tensor, Grid]:
    gains, readers = equalize(operations, seen), defaultdict(list)
    bounds = defaultdict[Tensor, tuple[float, float]](lambda: UNBOUNDED)
    sharing: list[Sequence[Tensor]] = []
    for each in operations:
        for x in each.inputs:
            readers[x].append(each)
        # A moved value keeps its step, or it would be rounded twice. But where a range does the
        # work of an activation, it cannot be shared with a tensor that has another.
        passed = {bounds[x] for x in each.inputs}
        keeps = each.kind in MOVES and len(passed) == 1
        bounds[each.output] = passed.pop() if keeps else each.bounds
        sharing += [each.tensors] if keeps else [[x] for x in each.tensors]
    grids: dict[Tensor, Grid] = {}
    for family in connected(sharing):
        lows, highs = zip(*(_range(x, seen[x], gains[x], readers[x]) for x in family), strict=True)
        floor, ceiling = bounds[family[0]]
        low, high = max(min(lows), floor), min(max(highs), ceiling)
        step = (max(-low, high) / 127 if symmetric else (high - low) / 255) or 1e-6
        zero = np.int8(0) if symmetric else np.uint8(round(-low / step))
        grids |= {x: Grid(np.float32(step), zero, gains[x]) for x in family}
    return grids


def _range(
    x: Tensor, seen: Statistics, gains: Array, readers: Sequence[Operation]
) -> tuple[float, float]:
    ends = np.stack([seen.lows * gains, seen.highs * gains])
    depths, heights = -ends.min(axis=0).clip(max=0), ends.max(axis=0).clip(0)
    nodes = {node for each in readers for node in each.nodes}
    kinds = {each.kind for each in readers} if is_private(x, nodes) else set()
    damping = 1.0
    if kinds == {"LeakyRelu"}:  # what is clipped below would have been scaled down anyway
        damping = max(abs(node.attributes.get_float("alpha", 0.01)) for node in nodes)
    # The squared error of rounding all the values, for each unit of the range's square.
    rounding = seen.size / len(gains) * heights.size / (12 * 255**2) / _CLIPPING_WEIGHT
    span = depths.max() + heights.max()
    low = -_bound(depths, rounding / max(damping, 0.01), span)
    high = _bound(heights, rounding, span)
    if kinds == {"Mish"}:
        return max(low, -_FLAT), high
    if kinds == {"Sigmoid"}:
        return max(low, -_FLAT), min(high, _FLAT)
    return low, high


def _bound(peaks: Array, rounding: float, span: float) -> float:
    """Choose one end of a range from the peaks of each picture and channel."""
    ordered, pictures = np.sort(peaks, axis=None)[::-1], peaks.max(axis=1)
    if peaks.shape[1] <= 3 and np.isclose(pictures, ordered[0]).sum() > 2:  # black, or white
        return float(ordered[0])
    # Clip where a finer step gains as much as the clipped peaks lose.
    clipped = np.cumsum(ordered) - np.arange(1, len(ordered) + 1) * ordered
    best = np.interp(0, clipped - rounding * (span - ordered[0] + ordered), ordered)
    # Unseen pictures go further, the more so if these were few, or differed much.
    return float(best * (1 + 1 / len(pictures)) + pictures.std())
