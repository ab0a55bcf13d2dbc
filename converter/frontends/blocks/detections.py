"""From boxes and class scores to rows of image, label, score and four corners.

`scores` is [N, boxes, classes]. `boxes` is [N, boxes, 4], or [N, boxes, classes, 4] where each
class has its own. Columns after the four corners are carried into the rows.
"""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from ortops.converter.frontends.blocks.overlap_matrix import survivors
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import (
    best,
    merge,
    spread,
    suppress,
    take,
    top,
    view,
)
from ortops.converter.frontends.blocks.unrolled import first_survivors
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    minimum,
    narrow,
    pad,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

_MANY_CLASSES = 4  # from here on, a matrix of overlaps costs less than each class's own


def detect(layer: LayerContext, boxes: Tensor, scores: Tensor, rule: Suppression) -> Tensor:
    """End a detection layer: give its table, and tell `layout=` and `nms=` where its parts are."""
    if layer.options.nms:
        rule = replace(rule, **layer.options.nms.given)
    boxes, scores = op.Identity(boxes), op.Identity(scores)
    is_usual = boxes.sizes[-1] == 4 and not rule.inclusive
    layer.note(
        classes=rule.first_label + scores.fixed(2),
        background=0 if rule.first_label else rule.background,
        boxes=boxes.name if is_usual else None,
        scores=scores.name if is_usual else None,
        suppression=asdict(rule),
    )
    return detection_table(boxes, scores, rule, layer.options.max_detections)


def detection_table(
    boxes: Tensor, scores: Tensor, rule: Suppression, rows: int | None = None
) -> Tensor:
    """Return [1, 1, detections, 7], by image, label and falling score; or `rows` for each image."""
    if rule.clips:
        head, corners = split(
            detection_table(boxes, scores, replace(rule, clips=False), rows), [3, 4], 3
        )
        is_blank = narrow(head, 3, 1, 1) < 0
        return concat([head, op.Where(is_blank, corners, op.Clip(corners, 0.0, 1.0))], 3)
    labels = [label for label in range(scores.fixed(2)) if label != rule.background]
    if not labels:
        raise ConversionError("its only class is the background")
    scores = _columns(scores, labels)
    boxes = _columns(boxes, labels) if boxes.rank == 4 else boxes
    names = np.array(labels, np.float32) + rule.first_label
    if rows:
        return _fixed_table(boxes, scores, names, rule, rows)
    found = _candidates(boxes, scores, names, rule, None)
    valid = found.scores > rule.score_threshold
    if found.shared and rule.distance_power is not None and len(labels) >= _MANY_CLASSES:
        kept = survivors(*found.shared, rule) & valid
    else:
        kept = suppress(narrow(found.boxes, 2, 0, 4), valid, rule, rule.keep_top_k)
    batch = scores.dims[0]
    found = found.by_image(batch)
    kept = view(kept, found.scores.dims)
    if rule.keep_top_k:
        count = minimum(rule.keep_top_k, kept.dims[1])
        values, winners = top(op.Where(kept, found.scores, LOWEST), count)
        kept = op.ScatterElements(spread(LOWEST, kept), winners, values, axis=1) > LOWEST
    return detection_rows(found.boxes, found.labels, found.scores, kept)


def detection_rows(boxes: Tensor, labels: Tensor, scores: Tensor, kept: Tensor) -> Tensor:
    """List the kept candidates of [N, candidates] tables as [1, 1, rows, 7].

    With nothing kept at all there is one row for each image: its index, and then -1.
    """
    rows, blank = _rows(boxes, labels, scores)
    flags = merge(cast(kept))
    nothing = 1 - reduce("Max", flags, [0])
    nothing = nothing if kept.dims[0] == 1 else expand(nothing, kept.dims[:1])
    chosen = op.NonZero(concat([flags, nothing], 0))
    table = concat([merge(rows), merge(blank)], 0)
    return unsqueeze(op.Gather(table, chosen, axis=0), 0)


def candidate_limit(rows: int) -> int:
    """How many of a picture's best candidates a fixed table is chosen from."""
    return min(max(1024, 4 * rows), 3840)  # TensorRT's TopK takes no more


class _Candidates(NamedTuple):
    """[groups, candidates] tables. A group is one image's class, or the whole image."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor
    shared: tuple[Tensor, Tensor] | None = None  # the boxes of all classes, and indices into them

    def by_image(self, batch: Tensor | int) -> "_Candidates":
        groups, count = self.scores.dims
        dims = [batch, groups // batch * count]
        boxes = view(self.boxes, [*dims, self.boxes.fixed(2)])
        return _Candidates(boxes, view(self.labels, dims), view(self.scores, dims))


def _columns(x: Tensor, wanted: list[int]) -> Tensor:
    if wanted[-1] - wanted[0] + 1 == len(wanted):
        return narrow(x, 2, wanted[0], len(wanted))
    return op.Gather(x, wanted, axis=2)


def _candidates(
    boxes: Tensor, scores: Tensor, names: np.ndarray, rule: Suppression, limit: int | None
) -> _Candidates:
    """Sort each group, best first. With a `limit`, no size depends on the scores."""

    def ranking(x: Tensor, most: int | None) -> tuple[Tensor, Tensor]:
        if most is None:
            return best(x, rule.score_threshold)
        size = x.dims[-1]
        # Raising what cannot pass to one level spares the sort most of its work.
        x = op.Max(x, float(rule.score_threshold))
        return top(x, most if limit and isinstance(size, Tensor) else minimum(most, size))

    most = min(filter(None, (rule.top_k, limit)), default=None)
    if rule.across_classes:
        ranked, indices = ranking(reduce("Max", scores, [2], keep=False), most)
        labels = op.Gather(names, op.ArgMax(take(scores, indices), axis=2, keepdims=0))
        return _Candidates(take(boxes, indices), labels, ranked)
    batch, _, classes = scores.dims
    is_pooled = boxes.rank == 3 and classes != 1 and rule.top_k is None
    if is_pooled:
        # Few boxes pass in any class, so find those before working class by class.
        _, passing = ranking(reduce("Max", scores, [2], keep=False), most)
        boxes, scores = take(boxes, passing), take(scores, passing)
    ranked, indices = ranking(merge(transpose(scores, 0, 2, 1)), most)
    count, shared = ranked.dims[1], (boxes, indices) if is_pooled else None
    if boxes.rank == 4:
        boxes = take(merge(transpose(boxes, 0, 2, 1, 3)), indices)
    elif batch == 1:
        boxes = take(boxes, indices)
    else:
        boxes = merge(take(boxes, view(indices, [batch, classes, count])))
    labels = spread(merge(expand(names[:, None], [batch, classes, 1])), ranked)
    return _Candidates(boxes, labels, ranked, shared)


def _rows(boxes: Tensor, labels: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return [N, candidates, 7], and the [N, 1, 7] row that says "nothing" for each image."""
    batch, column = scores.dims[0], unsqueeze(scores, 2)
    image = reshape(cast(arange(batch)), [batch, 1, 1])
    columns = [spread(image, column), unsqueeze(labels, 2), column, boxes]
    return concat(columns, 2), concat([image, expand(-1.0, [batch, 1, boxes.fixed(2) + 2])], 2)


def _fixed_table(
    boxes: Tensor, scores: Tensor, names: np.ndarray, rule: Suppression, size: int
) -> Tensor:
    """Give each image `size` rows: its best detections in the usual order, then blank rows."""
    batch, limit = scores.dims[0], candidate_limit(size)
    if scores.sizes[1] is None:  # a fixed TopK needs that many entries
        scores = pad(scores, [0, 0], [limit, 0], LOWEST)
        boxes = pad(boxes, [0] * (boxes.rank - 1), [limit] + [0] * (boxes.rank - 2))
    found = _candidates(boxes, scores, names, rule, limit)
    pairs = found.scores.fixed(1) * (1 if rule.across_classes else len(names))
    found = found.by_image(batch)
    rows, blank = _rows(found.boxes, found.labels, found.scores)
    ranked, keys = top(found.scores, count := min(limit, pairs))
    rows = op.Where(unsqueeze(ranked, 2) > rule.score_threshold, take(rows, keys), blank)
    rounds = min(size, count, rule.keep_top_k or size)
    classes = None if rule.across_classes or len(names) == 1 else op.Gather(rows, 1, axis=2)
    picks = first_survivors(narrow(rows, 2, 3, 4), classes, keys, rule, rounds)
    rows = take(concat([rows, blank], 1), picks)
    if classes is not None:
        labels = op.Gather(rows, 1, axis=2)
        places = op.Where(labels < 0, float(names[-1] + 1), labels) * rounds + np.arange(rounds)
        rows = take(rows, top(-places, rounds)[1])
    if rounds < size:
        rows = concat([rows, expand(blank, [batch, size - rounds, blank.fixed(2)])], 1)
    return reshape(rows, [1, 1, batch * size, blank.fixed(2)])
