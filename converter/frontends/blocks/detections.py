"""From boxes and class scores to rows of image, label, score and four corners."""

from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.blocks.suppression import Overlap, best, marked, suppress, take
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    flatten,
    minimum,
    reduce,
    reshape,
    unsqueeze,
)


def detect_by_class(
    boxes: Tensor,
    scores: Tensor,
    labels: Sequence[int],
    threshold: float,
    overlap: Overlap,
    per_class: int | None = None,
    per_image: int | None = None,
) -> Tensor:
    """Suppress within each class, and list the rest by image, label and falling score.

    `scores` is [N, classes, boxes]; `boxes` is [N, 1 or classes, boxes, 4].
    """
    batch, classes, _ = scores.dims
    ranked, indices = best(flatten(scores, 0, 2), threshold, per_class)
    count = ranked.dims[1]
    sets = flatten(boxes, 0, 2)
    indices = reshape(indices, [sets.dims[0], classes // boxes.dims[1] * count])
    candidates = reshape(take(sets, indices), [batch * classes, count, 4])
    kept = suppress(candidates, ranked > threshold, overlap, per_image)

    dims = [batch, classes * count]
    kept, ranked = reshape(kept, dims), reshape(ranked, dims)
    if per_image:
        most = minimum(per_image, dims[1])
        _, winners = op.several(2, "TopK", op.Where(kept, ranked, LOWEST), [most], axis=1)
        positions = winners.shaped([batch, most]) + unsqueeze(arange(batch) * dims[1], 1)
        kept = kept & marked(kept, flatten(positions, 0))
    names = flatten(expand(np.array(labels, np.float32)[:, None], [batch, classes, count]))
    return detection_rows(reshape(candidates, [*dims, 4]), names, ranked, kept)


def detection_rows(boxes: Tensor, labels: Tensor, scores: Tensor, kept: Tensor) -> Tensor:
    """List the kept candidates of [N, candidates] tables as [1, 1, rows, 7].

    With nothing kept at all there is one row for each image: its index and six times -1.
    """
    batch = kept.dims[0]
    image = unsqueeze(cast(arange(batch)), 1)
    columns = [unsqueeze(column, 2) for column in (expand(image, kept.dims), labels, scores)]
    table = flatten(concat([*columns, boxes], 2), 0, 2)
    placeholders = concat([image, expand(-1.0, [batch, 6])], 1)
    flags = flatten(cast(kept), 0)
    nothing = expand(1 - reduce("Max", flags, [0]), [batch])
    chosen = op.NonZero(concat([flags, nothing], 0))
    return unsqueeze(op.Gather(concat([table, placeholders], 0), chosen, axis=0), 0)
