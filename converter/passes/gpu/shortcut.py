"""A file's table of detections, by way of the table of candidates wherever that is sure.

Cost: the provider's NonMaxSuppression waits for the GPU once for each class of each picture, and a
Loop once for each round. The usual nodes stay, in an If, for pictures with too many candidates.
"""

import numpy as np

from ortops.converter.frontends.blocks.detections import detection_rows, detection_table
from ortops.converter.frontends.blocks.suppression import top
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.loops import either
from ortops.converter.graph.shapes import (
    cast,
    expand,
    flatten,
    narrow,
    reduce,
    split,
    transpose,
    unsqueeze,
)
from ortops.converter.passes.gpu.candidates import candidate_table, is_supported
from ortops.core.suppression import Suppression

_LENGTH, _ROUNDS = 1024, 12
_MOST_CLASSES = 2**24 // _LENGTH  # for the sorting keys to be exact in float32


def quick_detection_table(
    boxes: Tensor, scores: Tensor, rule: Suppression, rows: int | None = None
) -> Tensor:
    """Stands in for `detection_table`."""
    is_usual = boxes.rank == 3 and scores.fixed(2) < _MOST_CLASSES and rule.score_threshold >= 0
    if rows or not is_usual or not is_supported(rule):
        return detection_table(boxes, scores, rule, rows)
    table = candidate_table(boxes, scores, rule, _LENGTH, _ROUNDS)
    ranked, labels, kept, before = map(flatten, split(table, [4, 1, 1, 1, 1], 1)[1:])
    passing = cast(ranked > 0.0)
    kept, may_lack = kept * passing, narrow(passing, 1, _LENGTH - 1, 1)
    unsettled = reduce("Max", op.Abs(kept - before * passing), [1])
    if rule.keep_top_k:
        counts = op.CumSum(kept, np.array(1))
        kept = kept * cast(counts < rule.keep_top_k + 0.5)
        may_lack = may_lack * cast(narrow(counts, 1, _LENGTH - 1, 1) < rule.keep_top_k - 0.5)
    in_doubt = reduce("Max", unsettled + may_lack, [0, 1], keep=False) > 0.5

    def by_label() -> Tensor:
        _, order = top(labels * -_LENGTH - np.arange(_LENGTH), _LENGTH)
        index = expand(unsqueeze(order, 1), [table.dims[0], 4, _LENGTH])
        corners = transpose(op.GatherElements(narrow(table, 1, 0, 4), index, axis=2), 0, 2, 1)
        names, values, flags = (op.GatherElements(x, order, axis=1) for x in (labels, ranked, kept))
        return detection_rows(corners, names, values, flags > 0.5)

    found = either(in_doubt, lambda: detection_table(boxes, scores, rule), by_label)
    return found.shaped([1, 1, None, 7])
