"""DetectNet's clustering, from NVIDIA/caffe and DIGITS, which calls OpenCV's groupRectangles.

Until February 2019 (0.17.2) it passed two corners where OpenCV expects a corner and a size. That
groups the boxes otherwise, and nothing in the files tells the two apart.
"""

from typing import NamedTuple

import numpy as np

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.suppression import best, take
from ortops.converter.frontends.blocks.tables import padded
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError

detectnet = caffe_layer.dialect("detectnet", likely=True)
detectnet_2019 = caffe_layer.dialect("detectnet_2019")
_ROWS = 50


@detectnet("Python:ClusterDetections")
def cluster_corners(coverage: Tensor, boxes: Tensor, *, param_str: str) -> list[Tensor]:
    return _cluster(coverage, boxes, _Settings.read(param_str), as_sizes=False)


@detectnet_2019("Python:ClusterDetections")
def cluster_rectangles(coverage: Tensor, boxes: Tensor, *, param_str: str) -> list[Tensor]:
    return _cluster(coverage, boxes, _Settings.read(param_str), as_sizes=True)


class _Settings(NamedTuple):
    width: int
    height: int
    stride: int
    coverage: float
    votes: int  # a group needs more boxes than this
    eps: float
    min_height: int
    classes: int = 1

    @classmethod
    def read(cls, text: str) -> "_Settings":
        parts = text.split(",")
        try:
            kinds = list(cls.__annotations__.values())[: len(parts)]
            settings = cls(*(kind(part) for kind, part in zip(kinds, parts, strict=True)))
        except (TypeError, ValueError) as error:
            names = ", ".join(cls._fields)
            raise ConversionError(f"param_str must list {names}, not {text[:80]!r}") from error
        if min(settings.stride, settings.votes) < 1 or np.any(
            np.mod(settings[:2], settings.stride)
        ):
            raise ConversionError("its stride must divide the size, and a group needs a threshold")
        return settings


def _cluster(
    coverage: Tensor, offsets: Tensor, settings: _Settings, as_sizes: bool
) -> list[Tensor]:
    """Return [N, 50, 5] for each class: corners, and the logarithm of the votes; then zeros."""
    batch, classes, _, _ = nchw(coverage)
    if classes != settings.classes:
        raise ConversionError(f"it has {settings.classes} classes, but a map of {coverage.shape}")
    height, width = settings.height // settings.stride, settings.width // settings.stride
    coverage, offsets = (narrow(narrow(x, 2, 0, height), 3, 0, width) for x in (coverage, offsets))
    origins = flatten(yolo.cell_positions(height, width)) * settings.stride
    boxes = transpose(flatten(offsets, 2), 0, 2, 1) + concat([origins, origins], 1)
    low, high = split(boxes, [2, 2], 2)
    rectangles = op.Round(concat([low, high - low], 2) if as_sizes else boxes)

    covered = ~(reshape(coverage, [batch * classes, height * width]) < settings.coverage)
    priority, cells = best(cast(covered) * cast(height * width - arange(height * width)), 0.0)
    rectangles = flatten(take(rectangles, reshape(cells, [batch, classes, cells.dims[1]])), 0, 2)
    means, votes, kept = _group_rectangles(rectangles, priority > 0, settings.votes, settings.eps)

    low, high = split(means, [2, 2], 2)
    high = low + high if as_sizes else high
    kept = kept & ~(op.Gather(high - low, 1, axis=2) < settings.min_height)
    table = concat([low, high, unsqueeze(op.Log(op.Max(votes, 1.0)), 2)], 2)
    rows = reshape(padded(table, kept, _ROWS), [batch, classes, _ROWS, 5])
    return [op.Gather(rows, index, axis=1) for index in range(settings.classes)]


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """Broadcast [groups, boxes] to every pair of boxes."""
    return unsqueeze(x, 2), unsqueeze(x, 1)


def _edges(rectangles: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return left, top, right and bottom; and width and height."""
    x, y, width, height = (op.Gather(rectangles, index, axis=2) for index in range(4))
    return [x, y, x + width, y + height], [width, height]


def _group_rectangles(
    rectangles: Tensor, valid: Tensor, threshold: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Average each set of similar rectangles at the place of its first: means, votes and a mask."""
    edges, sizes = _edges(rectangles)
    # The distances are whole, and the 1e-4 keeps a whole bound from rounding to just below one.
    bound = op.Sum(*(op.Min(*_pairs(size)) for size in sizes)) * (eps / 2) + 1e-4
    distance = op.Max(*(op.Abs(op.Sub(*_pairs(edge))) for edge in edges))
    members = cast(_components(~(distance > bound) & op.And(*_pairs(valid))) & unsqueeze(valid, 1))
    votes = reduce("Sum", members, [2], keep=False)
    means = op.Round(op.MatMul(members, rectangles) * unsqueeze(1 / op.Max(votes, 1.0), 2))

    # A mean that lies inside a better supported one is dropped.
    (mine, theirs), (edges, sizes) = _pairs(votes), _edges(means)
    beaten = (theirs > threshold) & ((theirs > op.Max(mine, 3.0)) | (mine < 3))
    beaten = beaten & ~op.Equal(*_pairs(unsqueeze(arange(valid.dims[1]), 0)))
    for edge, size, outwards in zip(edges, sizes * 2, (-1, -1, 1, 1), strict=True):
        beaten = beaten & ~(op.Sub(*_pairs(edge)) * outwards > unsqueeze(op.Round(size * eps), 1))
    return means, votes, (votes > threshold) & (reduce("Max", cast(beaten), [2], keep=False) < 0.5)


def _components(linked: Tensor) -> Tensor:
    """Mark in row i the members of the connected component whose first is i."""
    groups, count, _ = linked.dims
    place = cast(arange(count))

    def spread(_: Tensor, first: Tensor, __: Tensor) -> list[Tensor]:
        reached = op.Where(linked, unsqueeze(first, 1), unsqueeze(first, 2))
        return [reduce("Min", reached, [2], keep=False), first]

    def changed(first: Tensor, before: Tensor) -> Tensor:
        return reduce("Max", before - first, [0, 1], keep=False) > 0

    first, _ = loop(count, [expand(place, [groups, count])] * 2, spread, changed)
    return op.Equal(unsqueeze(first, 1), unsqueeze(place, 1))
