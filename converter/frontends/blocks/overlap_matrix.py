"""Suppression for many classes that share their boxes: each overlap is computed once, for all."""

from collections.abc import Sequence

from ortops.converter.frontends.blocks.suppression import Planes, overlaps
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    arange,
    expand,
    flatten,
    pad,
    reshape,
    transpose,
    unsqueeze,
)
from ortops.core.suppression import Overlap

_BLOCK = 128  # rows of the matrix at a time, so that their floats stay in the cache


def survivors(boxes: Tensor, order: Tensor, overlap: Overlap) -> Tensor:
    """Mask the entries of `order` that survive.

    `boxes` is [N, count, 4]. Each row of `order`, [N * classes, candidates], ranks them for one
    image and class. The matrix takes N * count² bytes.
    """
    (batch, count, _), (groups, candidates) = boxes.dims, order.dims
    blocks = count // _BLOCK + 1
    # The padding gives a last row of no area, which suppresses nothing.
    rows = pad(boxes, [0, 0], [blocks * _BLOCK - count, 0])
    rows = transpose(reshape(rows, [batch, blocks, _BLOCK, 4]), 1, 0, 2, 3)
    others = Planes.of(unsqueeze(boxes, 1), overlap)

    def block(index: Tensor) -> list[Tensor]:
        kept = Planes.of(_entry(rows, index, [batch, _BLOCK, 1, 4]), overlap)
        return [overlaps(kept, others, overlap) > overlap.iou_threshold]

    total = blocks * batch * _BLOCK
    matrix = reshape(loop(blocks, [], block)[0], [total, count])
    group, turns = arange(groups), transpose(order, 1, 0)
    row_of = (op.Div(turns, _BLOCK) * (batch - 1) + group // (groups // batch)) * _BLOCK + turns
    place_of, harmless = turns + group * count, total - 1

    def turn(index: Tensor, suppressed: Tensor) -> list[Tensor]:
        is_gone = op.Gather(flatten(suppressed, 0), _entry(place_of, index, [groups]))
        row = op.Where(is_gone, harmless, _entry(row_of, index, [groups]))
        return [suppressed | op.Gather(matrix, row), is_gone]

    _, gone = loop(candidates, [expand(0.0, [groups, count]) > 0], turn)
    return ~transpose(gone, 1, 0).shaped(order.dims)


def _entry(table: Tensor, index: Tensor, dims: Sequence[Dim]) -> Tensor:
    """OpenCV 5 takes a loop's index for a list, so the shape is said again."""
    return op.Reshape(op.Gather(table, index), list(dims)).shaped(dims)
