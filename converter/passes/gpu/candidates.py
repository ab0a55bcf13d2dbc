"""Suppression in sizes that never vary, so that it can be recorded along with the net.

It takes a picture's best candidates over all classes, compares all pairs at once, and then lets
each survive if no better survivor overlaps it, a few times over (Cluster-NMS). Once a round
changes nothing, that is the greedy answer. `ortops.core.stages` reads the table, and tells
when it is not the whole answer.
"""

import math

import numpy as np

from ortops.converter.frontends.blocks.suppression import top
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    concat,
    expand,
    flatten,
    pad,
    reduce,
    reshape,
    split,
    unsqueeze,
)
from ortops.core.suppression import Suppression

_FEW_SCORES = 8192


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
    passing = op.ThresholdedRelu(flatten(scores), alpha=float(rule.score_threshold))
    ranked, pairs = _best(passing, length, even_if_full=bool(rule.keep_top_k))
    rows = op.Div(pairs, classes)
    columns = pairs - rows * classes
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


def _best(scores: Tensor, length: int, *, even_if_full: bool) -> tuple[Tensor, Tensor]:
    """Return the best of [N, scores] and their places. Those that fail are 0.

    If more pass than fit, they are the very best only with `even_if_full`, which is slower.
    """
    count = scores.sizes[1]
    if count is None or count < length:  # a fixed TopK needs that many
        ranked, places = top(pad(scores, [0], [length]), length)
        return ranked, op.Min(places, scores.dims[1] - 1)
    widths = [width for width in range(2, min(count // length, 256)) if not count % width]
    if not widths or count <= _FEW_SCORES:
        return top(scores, length)
    # TopK's time grows with its input, so the blocks that hold them are found first.
    balanced = math.sqrt(count / length)  # both steps then read equally many
    width = min(widths, key=lambda each: abs(math.log(each / balanced)))
    blocks = reshape(scores, [scores.dims[0], count // width, width])
    if even_if_full:
        merit = reduce("Max", blocks, [2], keep=False)
    else:
        merit = flatten(op.MatMul(blocks, np.ones((width, 1), np.float32)))
    _, chosen = op.several(2, "TopK", merit, [length], axis=1, sorted=0)
    places = flatten(unsqueeze(chosen * width, 2) + np.arange(width))
    ranked, among = top(op.GatherElements(scores, places, axis=1), length)
    return ranked, op.GatherElements(places, among, axis=1)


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
