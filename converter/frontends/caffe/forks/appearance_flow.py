"""tinghuiz/appearance-flow, which makes a new view from the pixels of another."""

import math

import numpy as np

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.shapes import arange, nchw, pad, reshape, split, transpose, unsqueeze
from ortops.errors import ConversionError

appearance_flow = caffe_layer.dialect("appearance_flow")


@appearance_flow("Remap")
def remap(x: Tensor, places: Tensor) -> Tensor:
    """Read the picture at each (x, y). A border of zeros makes it fade out."""
    batch, _, height, width = nchw(places)
    count = batch * height * width
    xs, ys = split(reshape(transpose(places, 0, 2, 3, 1), [count, 2]) + 1, [1, 1], 1)
    images = unsqueeze(arange(count) // (height * width), 1)
    samples = regions.bilinear(pad(x, [1, 1], [1, 1]), images, ys, xs)
    return transpose(reshape(samples, [batch, height, width, x.dims[1]]), 0, 3, 1, 2)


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
