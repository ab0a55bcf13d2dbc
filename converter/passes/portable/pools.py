"""Pools whose padding is uneven, or counts in an average."""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.nodes import copy, window_of
from ortops.converter.graph.rewriting import node_pass, operand
from ortops.converter.graph.shapes import pad
from ortops.converter.graph.windows import Window


@node_pass
def pad_max_pools_evenly(node: ir.Node) -> Tensor | None:
    """pnnx misreads uneven padding, except one pixel at the bottom and the right."""
    window = window_of(node, "MaxPool")
    if window is None or window.before == window.after or window.pads == (0, 0, 1, 1):
        return None
    x = operand(node)
    if max(window.dilations) > 1:
        return None
    # Windows that fitted within even padding, or whose overhang is just what rounding up adds.
    even = Window(window.kernel, window.strides, window.before)
    sizes = [size for size in x.sizes[2:] if size is not None]
    for ceil_mode in (0, 1) if len(sizes) == 2 else ():
        rounded = [size + ceil_mode * (window.strides[a] - 1) for a, size in enumerate(sizes)]
        if all(even.positions(a, rounded[a]) == window.positions(a, sizes[a]) for a in (0, 1)):
            return copy(node, x, pads=even.pads, **({"ceil_mode": 1} if ceil_mode else {}))
    # Repeating the edge leaves each maximum alone, and the range that an NPU quantizes too.
    edged = op.Pad(x, [0, 0, *window.before, 0, 0, *window.after], mode="edge")
    return copy(node, edged, pads=[0] * 4)


@node_pass
def pad_before_averaging(node: ir.Node) -> Tensor | None:
    """OpenCV 4 never counts an average's padding, and pnnx refuses it where it is uneven."""
    if (window := window_of(node, "AveragePool")) is None or not any(window.pads):
        return None
    x, counted = operand(node), node.attributes.get_int("count_include_pad")
    if window.before == window.after:
        return copy(node, pad(x, window.before, window.after), pads=[0] * 4) if counted else None
    if not counted and None in x.sizes[2:]:
        return None
    # RKNN fails on an uneven Pad before a pool.
    weights = np.full((x.fixed(1), 1, *window.kernel), 1 / np.prod(window.kernel), np.float32)
    y = op.Conv(x, weights, group=x.fixed(1), **window.attributes)
    if counted:
        return y
    rows, columns = (_share_inside(window, axis, x.fixed(2 + axis)) for axis in (0, 1))
    return y * (1 / np.outer(rows, columns))[None, None]


def _share_inside(window: Window, axis: int, size: int) -> Array:
    starts = np.arange(window.positions(axis, size)) * window.strides[axis] - window.before[axis]
    ends = starts + window.kernel[axis]
    return np.asarray((ends.clip(max=size) - starts.clip(0)) / window.kernel[axis])
