"""Suppression in sizes that never vary, so that it can be recorded along with the net.

It takes a picture's best candidates over all classes, compares all pairs at once, and then lets
each survive if no better survivor overlaps it, a few times over (Cluster-NMS). Once a round
changes nothing, that is the greedy answer. `ortops.core.candidates` reads the table, and tells
when it is not the whole answer.
"""

import numpy as np

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    concat,
    expand,
    flatten,
    pad,
    reshape,
    split,
    unsqueeze,
)
from ortops.core.suppression import Suppression

_MOST_RANKED_AT_ONCE = 50_000  # scores; of more, the boxes that pass at all are found first


def is_supported(rule: Suppression) -> bool:
    special = rule.is_adaptive or rule.across_classes or rule.inclusive or rule.clips
    return rule.over == "union" and not special


def candidate_table(
    boxes: Tensor, scores: Tensor, rule: Suppression, length: int, rounds: int
) -> Tensor:
    """From [N, boxes, 4] and [N, boxes, classes], with a threshold that is not negative."""
    batch, _, classes = scores.dims
    labels = np.arange(scores.fixed(2), dtype=np.float32)
    if rule.background is not None:
        scores = scores * (labels != rule.background)
    ranked, rows, columns = _best_pairs(
        op.ThresholdedRelu(scores, alpha=float(rule.score_threshold)), length
    )
    places = flatten(unsqueeze(rows * 4, 1) + np.arange(4)[:, None])
    planes = reshape(op.GatherElements(flatten(boxes), places, axis=1), [batch, 4, length])
    names = unsqueeze(op.Gather(labels + rule.first_label, columns), 1)

    # rivals[i, j] is 1 where i is of j's class, and better.
    better = cast(op.Less(np.arange(length)[:, None], np.arange(length)))
    rivals = better if classes == 1 else op.Where(op.Equal(*_pairs(names)), better, 0.0)
    threats = op.Where(_overlaps(planes, rule) > rule.iou_threshold, rivals, 0.0)
    threats = reshape(threats, [batch, length, length])
    kept = all_of_them = expand(1.0, [batch, 1, length])
    for _ in range(rounds):
        before, kept = kept, _below(op.MatMul(kept, threats), 1)
    if rule.top_k and rule.top_k < length:
        ahead = rivals if classes == 1 else op.Squeeze(rivals, [1])
        taken = _below(op.MatMul(all_of_them, ahead), rule.top_k)
        before, kept = before * taken, kept * taken
    return concat([planes, unsqueeze(ranked, 1), names, kept, before], 1)


def _below(counts: Tensor, limit: int) -> Tensor:
    """1 where a whole number is less than the limit, and else 0, in one kernel."""
    return op.HardSigmoid(counts, alpha=-1.0, beta=float(limit))


def _best_pairs(scores: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the best scores, their boxes and their classes. Those that fail are 0."""
    batch, count, classes = scores.dims[0], scores.sizes[1], scores.fixed(2)
    if count is None or count * classes < length:  # a fixed TopK needs that many
        last = scores.dims[1] - 1
        ranked, rows, columns = _ranked(pad(scores, [0, 0], [length, 0]), length)
        return ranked, op.Min(rows, last), columns
    if classes == 1 or count <= length or count * classes <= _MOST_RANKED_AT_ONCE:
        return _ranked(scores, length)
    # If more boxes pass than this keeps, the table is full anyway.
    sums = flatten(op.MatMul(scores, np.ones((classes, 1), np.float32)))
    _, passing = op.several(2, "TopK", sums, [length], axis=1, sorted=0)
    index = expand(unsqueeze(passing, 2), [batch, length, classes])
    ranked, rows, columns = _ranked(op.GatherElements(scores, index, axis=1), length)
    return ranked, op.GatherElements(passing, rows, axis=1), columns


def _ranked(scores: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    ranked, places = op.several(2, "TopK", flatten(scores), [length], axis=1)
    rows = op.Div(places, scores.fixed(2))
    return ranked, rows, places - rows * scores.fixed(2)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """View [N, planes, candidates] so that the two broadcast to all pairs."""
    return unsqueeze(x, 3), unsqueeze(x, 2)


def _overlaps(planes: Tensor, rule: Suppression) -> Tensor:
    """As `suppression.overlaps`, with x and y in one tensor, which saves a third of the kernels."""

    def across(kind: str, x: Tensor) -> Tensor:
        return op.several(1, kind, *split(x, [1, 1], 1))[0]

    low, high = split(planes, [2, 2], 1)
    size = op.Relu(high - low)
    common = op.Min(*_pairs(high)) - op.Max(*_pairs(low))
    shared = across("Mul", op.Relu(common))
    iou = shared / (op.Add(*_pairs(across("Mul", size))) - shared)  # 0 / 0 exceeds nothing
    if rule.distance_power is None:
        return iou
    hull, apart = op.Add(*_pairs(size)) - common, op.Sub(*_pairs((low + high) * 0.5))
    ratio = across("Add", apart * apart) / across("Add", hull * hull)
    return iou - op.Pow(ratio, float(rule.distance_power))
