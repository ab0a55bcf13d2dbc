"""Greedy suppression in a fixed number of steps, for runtimes that need every size in advance."""

import numpy as np

from ortops.converter.frontends.blocks.suppression import Planes, overlaps
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    concat,
    expand,
    flatten,
    pad,
    reshape,
    transpose,
    unsqueeze,
)
from ortops.core.suppression import Overlap

_ITSELF, _UNRELATED = 2.0, -3.0  # stand for overlaps, which lie between -1 and 1


def first_survivors(
    boxes: Tensor, classes: Tensor | None, keys: Tensor, overlap: Overlap, rounds: int
) -> Tensor:
    """Return the indices of the best survivors of [N, candidates, 4], which is sorted best first.

    Boxes meet only within `classes`, if given. `keys` are integers that tell the candidates apart.
    The result is [N, rounds]. It holds the number of candidates where there are no more survivors.
    """
    batch, count = boxes.dims[0], boxes.fixed(1)
    kept, others = (Planes.of(unsqueeze(boxes, axis), overlap) for axis in (2, 1))
    pairs = overlaps(kept, others, overlap)
    if classes is not None:
        pairs = op.Where(_alike(classes), pairs, _UNRELATED)
    # One more candidate, which nothing suppresses, is picked once all the others are gone.
    pairs = pad(op.Where(_alike(keys), _ITSELF, pairs), [0, 0], [1, 1], _UNRELATED)
    pairs = flatten(pairs, 0, 2)
    priority = expand(np.arange(count + 1, 0, -1, dtype=np.float32), [batch, count + 1])
    starts = 0 if batch == 1 else arange(batch) * (count + 1)
    spared = op.Where(pairs > overlap.iou_threshold, 0.0, 1.0)
    left, worst, bar = priority, priority * 0 + _UNRELATED, priority * 0 + overlap.iou_threshold
    picks = []
    for _ in range(rounds):
        picks.append(pick := op.ArgMax(left, axis=1, keepdims=0))
        if overlap.is_adaptive:
            row = op.Gather(pairs, pick + starts)
            worst = op.Max(worst, row)
            bar = op.Where((row > _UNRELATED) & (bar > 0.5), bar * overlap.eta, bar)
            left = op.Where(worst > bar, 0.0, priority)
        else:
            left = left * op.Gather(spared, pick + starts)
    return transpose(reshape(concat(picks, 0), [rounds, batch]), 1, 0)


def _alike(x: Tensor) -> Tensor:
    return op.Equal(unsqueeze(x, 2), unsqueeze(x, 1))
