"""Measures of the difference between two runs. Each takes a list of arrays from either."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ortops.converter.graph import Array

_CONFIDENT, _FOUND = 0.5, 0.25  # a detection counts above the first, and is kept above the second
_SAME_BOX, _SAME_OBJECT = 0.8, 0.45  # IoU
_MOST_DETECTIONS = 100  # of a picture


class Ranking(NamedTuple):
    same: Array  # for each picture, whether its top class is
    shift: float  # of a score near one half
    lost: float  # the share of top-1 that is likely to be


def compare_logits(old: Sequence[Array], new: Sequence[Array]) -> Ranking:
    """A few dozen pictures seldom change their class, so watch the winner's margin instead.

    Noise of variance v, on margins of mean m, loses about v / 8m of top-1.
    """
    before, after = (np.concatenate([x.reshape(len(x), -1) for x in xs]) for xs in (old, new))
    rivals = np.argsort(before, axis=1)[:, -2:]
    margins, moved = (np.diff(np.take_along_axis(x, rivals, axis=1)) for x in (before, after))
    return Ranking(
        before.argmax(axis=1) == after.argmax(axis=1),
        float(np.abs(moved - margins).mean() / 4),
        float(np.square(moved - margins).mean() / (8 * max(margins.mean(), 1))),
    )


class Candidates(NamedTuple):
    """One picture's, before suppression."""

    boxes: Array  # [candidates, 4], or [candidates, classes, 4]
    scores: Array  # [candidates, classes]


def compare_boxes(old: Sequence[Candidates], new: Sequence[Candidates]) -> tuple[float, int, int]:
    """Return the mean IoU that good candidates lost; the confident detections; and those kept."""
    lost = weights = 0.0
    confident = kept = 0
    for before, after in zip(old, new, strict=True):
        best = np.argsort(-before.scores.max(axis=1), kind="stable")[:_MOST_DETECTIONS]
        labels = before.scores[best].argmax(axis=1)
        boxes, moved = (x[best] if x.ndim == 2 else x[best, labels] for x, _ in (before, after))
        scores, rescored = (x[best, labels] for _, x in (before, after))
        overlaps = _overlap(boxes, moved)
        lost, weights = lost + float((1 - overlaps) @ scores**2), weights + float(scores @ scores)
        rivals = (_overlap(boxes[:, None], boxes) > _SAME_OBJECT) & (labels[:, None] == labels)
        counted = (scores > _CONFIDENT) & ~np.tril(rivals, -1).any(axis=1)
        confident += int(counted.sum())
        kept += int((counted & (overlaps > _SAME_BOX) & (rescored > _FOUND)).sum())
    return lost / max(weights, 1e-3), confident, kept


def score_shift(old: Sequence[Array], new: Sequence[Array]) -> float:
    """Return how far a score of one half moves, on average, as told by the most undecided ones.

    Noise in the logits moves a score p in proportion to p * (1 - p).
    """
    middles = [(before + after) / 2 for before, after in zip(old, new, strict=True)]
    slopes = [4 * p * (1 - p) for p in middles]
    least = 0.6 * max(0.01, *(slope.max(initial=0) for slope in slopes))
    moved = total = 0.0
    for before, after, slope in zip(old, new, slopes, strict=True):
        counted = slope > least
        moved += float(np.abs(after[counted] - before[counted]).sum())
        total += float(slope[counted].sum())
    return moved / max(total, 1e-3)


def _overlap(a: Array, b: Array) -> Array:
    a, b = (np.sort(x[..., :4].reshape(*x.shape[:-1], 2, 2), axis=-2) for x in (a, b))
    shared = (np.minimum(a, b)[..., 1, :] - np.maximum(a, b)[..., 0, :]).clip(0).prod(axis=-1)
    areas = sum((x[..., 1, :] - x[..., 0, :]).prod(axis=-1) for x in (a, b))
    iou = shared / (areas - shared)
    return np.where(np.isfinite(iou), iou, 1)  # a box without area, or without bounds


def centred(arrays: list[Array]) -> list[Array]:
    """Remove what tells nothing: each map's own level, or what all samples have in common.

    A little stays, so that what hardly varies, as on generated input, is judged by its level.
    """
    if math.prod(arrays[0].shape[2:]) > 1:
        return [x - 0.98 * x.mean(axis=tuple(range(2, x.ndim)), keepdims=True) for x in arrays]
    rows = np.concatenate([x.reshape(len(x), -1) for x in map(np.atleast_1d, arrays)])
    return [rows - 0.98 * rows.mean(axis=0 if len(arrays) > 3 else None)]


def rms(arrays: Sequence[Array]) -> float:
    squares = sum(np.square(x, dtype=float).sum(where=np.isfinite(x)) for x in arrays)
    return max(math.sqrt(squares / max(1, sum(x.size for x in arrays))), 1e-30)


def rms_change(old: Sequence[Array], new: Sequence[Array]) -> float:
    """A change of shape, or a new NaN or infinity, counts as infinite."""
    pairs = list(zip(old, new, strict=True))
    if any(a.shape != b.shape or (np.isfinite(a) > np.isfinite(b)).any() for a, b in pairs):
        return math.inf
    return 0.0 if not pairs else rms([np.subtract(b, a, dtype=float) for a, b in pairs]) - 1e-30
