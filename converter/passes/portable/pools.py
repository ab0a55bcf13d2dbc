"""Pools that are dilated, unevenly padded, larger than the map, or not over a plane."""

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.blocks.pooling import LOWEST, axis_by_axis
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.nodes import copy, window_of
from ortops.converter.graph.rewriting import node_pass, operand
from ortops.converter.graph.shapes import narrow, pad
from ortops.converter.graph.windows import Window


@node_pass
def dilated_max_pool_by_slices(node: ir.Node) -> Tensor | None:
    """MNN and OpenCV 4 ignore a pool's dilation."""
    window = Window.read(node) if node.op_type == "MaxPool" and len(node.outputs) == 1 else None
    if window is None or max(window.dilations) == 1 or (x := operand(node)).shape is None:
        return None
    counts = [window.positions(axis, size) for axis, size in enumerate(x.dims[2:])]
    x = pad(x, window.before, window.after, LOWEST)
    for axis, (count, stride) in enumerate(zip(counts, window.strides, strict=True)):
        taps = range(0, window.kernel[axis] * window.dilations[axis], window.dilations[axis])
        x = op.Max(*(narrow(x, 2 + axis, start, count, stride) for start in taps))
    return x


@node_pass
def pool_plane_by_plane(node: ir.Node) -> Tensor | None:
    """MNN and OpenCV 4 misread the padding of a pool over one or three axes."""
    is_pool = node.op_type in ("MaxPool", "AveragePool") and len(node.outputs) == 1
    if not is_pool or (window := Window.read(node)) is None or not any(window.pads):
        return None
    if len(window.kernel) == 2 or max(window.dilations) > 1 or (x := operand(node)).shape is None:
        return None
    return axis_by_axis(lambda planes, edge: copy(node, planes, **edge.attributes), x, window)


@node_pass
def pad_max_pools_evenly(node: ir.Node) -> Tensor | None:
    """pnnx misreads uneven padding, except one pixel at the bottom and the right."""
    window = window_of(node, "MaxPool")
    if window is None or window.before == window.after or window.pads == (0, 0, 1, 1):
        return None
    x = operand(node)
    if (even := _evenly_padded(node, window)) is not None:
        return even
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
    if not counted and (even := _evenly_padded(node, window)) is not None:
        return even
    # RKNN fails on an uneven Pad before a pool.
    weights = np.full((x.fixed(1), 1, *window.kernel), 1 / np.prod(window.kernel), np.float32)
    y = op.Conv(x, weights, group=x.fixed(1), **window.attributes)
    if counted:
        return y
    rows, columns = (_share_inside(window, axis, x.fixed(2 + axis)) for axis in (0, 1))
    return op.Mul(y, (1 / np.outer(rows, columns))[None, None])


@node_pass
def chain_oversized_max_pools(node: ir.Node) -> Tensor | None:
    """RKNN is wrong where a window is wider than the map, as in SPP on small pictures."""
    if (window := window_of(node, "MaxPool")) is None or None in (x := operand(node)).sizes[2:]:
        return None
    radius, side = window.before[0], min(x.fixed(2), x.fixed(3))
    if window != Window.square(2 * radius + 1, pad=radius) or not 3 <= side <= 2 * radius:
        return None
    while radius:
        step = min(radius, (side - 1) // 2)
        x = op.MaxPool(x, **Window.square(2 * step + 1, pad=step).attributes)
        radius -= step
    return x


def _evenly_padded(node: ir.Node, window: Window) -> Tensor | None:
    """Pool over the same windows with the start's padding at both ends, rounding down or up."""
    x, even = operand(node), Window(window.kernel, window.strides, window.before)
    if any(size is None or size + even.spare(axis) < 0 for axis, size in enumerate(x.sizes[2:])):
        return None
    for ceil_mode in 0, 1:
        if all(
            even.positions(axis, x.fixed(2 + axis) + ceil_mode * (stride - 1))
            == window.positions(axis, x.fixed(2 + axis))
            for axis, stride in enumerate(window.strides)
        ):
            return copy(node, x, pads=even.pads, **({"ceil_mode": 1} if ceil_mode else {}))
    return None


def _share_inside(window: Window, axis: int, size: int) -> Array:
    starts = np.arange(window.positions(axis, size)) * window.strides[axis] - window.before[axis]
    ends = starts + window.kernel[axis]
    return np.asarray((ends.clip(max=size) - starts.clip(0)) / window.kernel[axis])
