"""Decode the map of a YOLO head into boxes."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from ortops.converter.graph import Array, Dim, Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    flatten,
    nchw,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError


def _four(coords: int) -> None:
    if coords != 4:
        raise ValueError(f"only boxes of 4 coordinates are supported, not {coords}")


FourCoordinates = Annotated[int, _four]


def cell_positions(height: Dim, width: Dim) -> Tensor:
    """Return (column, row) of each cell, as [cells, 1, 2]."""
    columns = expand(unsqueeze(arange(width), 1), [height, width, 1])
    rows = expand(unsqueeze(arange(height), 1, 2), [height, width, 1])
    return cast(reshape(concat([columns, rows], 2), [height * width, 1, 2]))


def pick_anchors(sizes: Sequence[float], mask: Sequence[int]) -> Array:
    """Return the (width, height) pairs that the mask selects from a flat list."""
    for index in mask:
        if not 0 <= index < len(sizes) // 2:
            raise ConversionError(f"it uses anchor {index}, but lists {len(sizes) // 2} anchors")
    return np.array([sizes[2 * index : 2 * index + 2] for index in mask], np.float32)


def by_anchor(x: Tensor, anchors: int, fields: int, classes: int) -> Tensor:
    """View a head's map as [N, cells, anchors, fields + classes]."""
    batch, _, height, width = nchw(x)
    if x.fixed(1) != (needed := anchors * (fields + classes)):
        fits, rest = divmod(x.fixed(1) - anchors * fields, anchors)
        other = f", or classes={fits} here" if fits > 0 and not rest else ""
        raise ConversionError(
            f"classes={classes} with {anchors} anchors needs {needed} channels, but the layer "
            f"before gives {x.fixed(1)}; set filters={needed} there{other}"
        )
    return reshape(transpose(x, 0, 2, 3, 1), [batch, height * width, anchors, fields + classes])


def centres(x: Tensor, offsets: Tensor, scale_x_y: float = 1.0) -> Tensor:
    """Place offsets within the cells of the map `x` in the picture, from 0 to 1."""
    height, width = x.dims[2:]
    origins = cell_positions(height, width) - (scale_x_y - 1) / 2
    return (offsets * scale_x_y + origins) / cast([width, height])


def rows(centre: Tensor, size: Tensor, objectness: Tensor, scores: Tensor) -> Tensor:
    """Join a head's parts as [N, boxes, 5 + classes]."""
    return flatten(concat([centre, size, objectness, scores], 3), 1, 3)


def decode(
    x: Tensor,
    anchors: Array,
    unit: Sequence[Dim],
    classes: int,
    classify: Callable[[Tensor], Tensor] = op.Sigmoid,
    scale_x_y: float = 1.0,
    squared: bool = False,
) -> Tensor:
    """Decode a head whose anchors are measured against `unit`, a (height, width).

    With `squared`, the map has been through a logistic already, and sizes grow as its square.
    """
    table = by_anchor(x, len(anchors), 5, classes)
    offsets, growth, objectness, scores = split(table, [2, 2, 1, classes], 3)
    if squared:
        growth, anchors = growth * growth, anchors * 4
    else:
        offsets, objectness = op.Sigmoid(offsets), op.Sigmoid(objectness)
        growth, scores = op.Exp(growth), classify(scores)
    size = growth * (anchors / cast(unit[::-1]))
    return rows(centres(x, offsets, scale_x_y), size, objectness, scores * objectness)


def decode_gaussian(
    x: Tensor,
    anchors: Array,
    unit: Sequence[Dim],
    classes: int,
    scale_x_y: float = 1.0,
    shift: float = 0.0,
) -> Tensor:
    """Decode a head that gives each coordinate an uncertainty; `shift` moves it by its size."""
    box, objectness, scores = split(by_anchor(x, len(anchors), 9, classes), [8, 1, classes], 3)
    offsets, growth = op.Gather(box, [0, 2], axis=3), op.Gather(box, [4, 6], axis=3)
    doubt = op.MatMul(op.Sigmoid(op.Gather(box, [1, 3, 5, 7], axis=3)), np.full((4, 1), 0.25))
    size = op.Exp(growth) * (anchors / cast(unit[::-1]))
    centre = centres(x, op.Sigmoid(offsets), scale_x_y)
    objectness = op.Sigmoid(objectness)
    scores = op.Sigmoid(scores) * (objectness * (1 - doubt))
    return rows(centre + size * shift if shift else centre, size, objectness, scores)
