"""tinghuiz/appearance-flow, which makes a new view from the pixels of another."""

import math

import numpy as np

from ortops.converter.frontends.blocks import matching
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.shapes import nchw, split
from ortops.errors import ConversionError

appearance_flow = caffe_layer.dialect("appearance_flow")


@appearance_flow("Remap")
def remap(x: Tensor, places: Tensor) -> Tensor:
    """Read the picture at each (x, y). It fades to zero past its edges."""
    if nchw(places)[1] != 2:
        raise ConversionError(f"its second bottom {places.shape} must have two channels")
    columns, rows = split(places, [1, 1], 1)
    return matching.sample(x, rows, columns)


def _is_beside_remap(clues: Clues) -> str | None:
    found = any(record.type == "Remap" for record in clues.definition.layers)
    return "a Resize in a net with Remap" if found else None


@appearance_flow("Resize", when=_is_beside_remap)
def resize(layer: LayerContext, x: Tensor, *, height: Count, width: Count) -> Tensor:
    nchw(x)
    layer.ties_size(x)
    rows, columns = _mixing(x.fixed(2), height), _mixing(x.fixed(3), width)
    return op.MatMul(rows, op.MatMul(x, columns.T))


def _mixing(old: int, new: int) -> Array:
    """Interpolate between aligned corners, after a tent filter if the axis shrinks."""
    if min(old, new) < 2:
        raise ConversionError("it needs two pixels or more on each side")
    current().reserve(max(old, new), old)
    step, pixels = (old - 1) / (new - 1), np.arange(old)
    linear = np.maximum(1 - abs(np.arange(new)[:, None] * step - pixels), 0)
    radius = min(max(step, 1), 100)
    offsets = range(1 - math.ceil(radius), math.ceil(radius))
    tent = np.zeros((old, old))
    for offset in offsets:
        tent[pixels, np.clip(pixels + offset, 0, old - 1)] += radius - abs(offset)
    return np.asarray(linear @ (tent / tent[0].sum()))
