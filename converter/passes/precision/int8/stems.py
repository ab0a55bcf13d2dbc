"""A first convolution takes four pixels of a row at a time, as one pixel of twelve channels.

With three channels, ONNX Runtime spends longer on finding each tap than on its products.
"""

from dataclasses import replace

import numpy as np

from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import reshape, transpose
from ortops.converter.passes.precision.int8.operations import Filters

FOLD = 4
_MOST_FILTERS = 128  # beyond these, the zeros in the folded kernel cost more than it saves


def folded(filters: Filters, x: Tensor) -> Filters | None:
    """Return filters that give the same values from a folded map, if that fits and pays."""
    window, (count, channels) = filters.window, filters.weights.shape[:2]
    if window is None or x.rank != 4 or filters.groups > 1 or channels > 3:
        return None
    width, stride, span = x.sizes[3], window.strides[1], window.kernel[1]
    if not width or width % FOLD or FOLD % stride or window.dilations[1] > 1:
        return None
    results, before = FOLD // stride, -(-window.before[1] // FOLD)
    start = before * FOLD - window.before[1]
    taps = -(-(start + (results - 1) * stride + span) // FOLD)
    whole = window.positions(1, width) * stride == width and taps > before
    if not whole or count * results > _MOST_FILTERS or count * results % 8:
        return None
    wide = np.zeros((results, count, channels, window.kernel[0], taps * FOLD), np.float32)
    for index in range(results):
        wide[index, ..., start + index * stride :][..., :span] = filters.weights
    weights = wide.reshape(results * count, channels, -1, taps, FOLD).transpose(0, 4, 1, 2, 3)
    return Filters(
        weights.reshape(results * count, FOLD * channels, -1, taps),
        np.tile(filters.bias, results),
        replace(
            window,
            kernel=(window.kernel[0], taps),
            strides=(window.strides[0], 1),
            before=(window.before[0], before),
            after=(window.after[0], taps - 1 - before),
        ),
    )


def regrouped(x: Tensor, channels: int) -> Tensor:
    """View each row as pixels of this many channels. That is free in NHWC, where integers run."""
    rows = transpose(x, 0, 2, 3, 1)
    width = x.fixed(3) * x.fixed(1) // channels
    return transpose(reshape(rows, [*rows.dims[:2], width, channels]), 0, 3, 1, 2)
