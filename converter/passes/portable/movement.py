"""Nodes that only move values."""

import math

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.nodes import copy, is_channels_last, is_map, static_sizes
from ortops.converter.graph.rewriting import constant, node_pass, operand, private_producer
from ortops.converter.graph.shapes import (
    FLOAT,
    concat,
    flatten,
    narrow,
    nchw,
    reshape,
    transpose,
)

_MOST_SLICES = 8
_MOST_COPIES = 256
_LARGEST_MARGIN = 2**16  # values, which the file then holds


@node_pass
def cast_before_transposing(node: ir.Node) -> Tensor | None:
    """TensorRT takes uint8 only as the input of a Cast."""
    mover = private_producer(node.inputs[0]) if node.op_type == "Cast" else None
    if mover is None or mover.op_type != "Transpose" or operand(mover).dtype != ir.DataType.UINT8:
        return None
    return copy(mover, copy(node, operand(mover)))


@node_pass
def unsqueeze_one_axis_at_a_time(node: ir.Node) -> Tensor | None:
    """OpenCV 4 takes no more."""
    axes = constant(node.inputs[1]) if node.op_type == "Unsqueeze" else None
    if axes is None or axes.size < 2 or (x := operand(node)).shape is None:
        return None
    for axis in sorted(axes % (x.rank + axes.size)):
        x = op.Unsqueeze(x, [axis])
    return x


@node_pass
def gather_by_slices(node: ir.Node) -> Tensor | None:
    """pnnx reads a list of indices as its first."""
    indices = constant(node.inputs[1]) if node.op_type == "Gather" else None
    if indices is None or indices.ndim != 1 or (x := operand(node)).dtype != FLOAT:
        return None
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    if x.shape is None or len(runs) > _MOST_SLICES or not indices.size or indices.min() < 0:
        return None
    axis = node.attributes.get_int("axis", 0)
    return op.Identity(concat([narrow(x, axis, int(run[0]), len(run)) for run in runs], axis))


@node_pass
def tile_by_concatenation(node: ir.Node) -> Tensor | None:
    """pnnx refuses Tile."""
    repeats = constant(node.inputs[1]) if node.op_type == "Tile" else None
    if repeats is None or not is_map(x := node.inputs[0]) or not 1 < repeats.max() <= _MOST_COPIES:
        return None
    for axis, count in enumerate(repeats):
        x = concat([x] * count, axis)
    return x


@node_pass
def stride_by_pooling(node: ir.Node) -> Tensor | None:
    """ncnn has no strided Slice."""
    if node.op_type != "Slice" or len(node.inputs) < 5 or not is_map(x := node.inputs[0]):
        return None
    axes, steps = map(constant, node.inputs[3:])
    if axes is None or steps is None or steps.max() == 1 or steps.min() < 1 or (axes % 4 < 2).any():
        return None
    strides = np.ones(2, int)
    strides[axes % 4 - 2] = steps
    part = op.Slice(x, *node.inputs[1:4])
    return op.MaxPool(part, kernel_shape=[1, 1], strides=strides.tolist())


@node_pass
def shuffle_in_four_axes(node: ir.Node) -> Tensor | None:
    """pnnx takes the channels of both operators in PyTorch's order, or not at all."""
    if node.op_type not in ("SpaceToDepth", "DepthToSpace") or not is_map(x := node.inputs[0]):
        return None
    block, (batch, channels, height, width) = node.attributes.get_int("blocksize", 1), nchw(x)
    if node.op_type == "SpaceToDepth":
        if channels == 1:  # then the orders are the same
            return None
        blocks = copy(node, reshape(x, [batch, 1, channels * height, width]))
        return reshape(blocks, [batch, channels * block**2, height // block, width // block])
    if node.attributes.get_string("mode") == "CRD":
        return None
    planes = reshape(x, [batch, block**2, channels // block**2 * height, width])
    grown = copy(node, planes, mode="CRD")
    return reshape(grown, [batch, channels // block**2, height * block, width * block])


@node_pass
def flatten_cubes_in_three_axes(node: ir.Node) -> Tensor | None:
    """onnx2tf tells NCHW from NHWC by the shape, which fails where three sizes are equal."""
    mover = private_producer(node.inputs[0]) if node.op_type in ("Flatten", "Reshape") else None
    if mover is None or not is_channels_last(mover) or not is_map(x := mover.inputs[0]):
        return None
    if len(set(x.sizes[1:])) > 1 or (sizes := static_sizes(node.outputs[0])) is None:
        return None
    return reshape(transpose(flatten(x, 2), 0, 2, 1), sizes)


@node_pass
def broadcast_before_selecting(node: ir.Node) -> Tensor | None:
    """MNN's Where broadcasts its last operand only if the middle one needs it, and reads past."""
    if node.op_type != "Where":
        return None
    condition, chosen, other = (operand(node, position) for position in range(3))
    if any(x.shape is not None and set(x.sizes) <= {1} for x in (chosen, other)):
        return None
    wanted, own = static_sizes(chosen), static_sizes(other)
    if wanted and own and np.broadcast_shapes(wanted, own) == own:
        return None
    return op.Where(condition, chosen, op.Expand(other, wanted or op.Shape(chosen)))


@node_pass
def pad_by_concatenation(node: ir.Node) -> Tensor | None:
    """OpenCV 5 pads no more than five axes."""
    if node.op_type != "Pad" or node.attributes.get_string("mode", "constant") != "constant":
        return None
    x, y, amounts = operand(node), node.outputs[0], constant(node.inputs[1])
    value = constant(node.inputs[2]) if len(node.inputs) == 3 else None
    if amounts is None or value is None or amounts.min() < 0 or x.shape is None or x.rank < 6:
        return None
    if (sizes := static_sizes(y)) is None:
        return None
    if math.prod(sizes) - math.prod(x.shape.numpy()) > _LARGEST_MARGIN:
        return None
    for axis, widths in enumerate(amounts.reshape(2, -1).T):
        shapes = ([*x.shape[:axis], width, *x.shape[axis + 1 :]] for width in widths)
        low, high = ([current().constant(np.full(s, value))] if s[axis] else [] for s in shapes)
        x = concat([*low, x, *high], axis)
    return x


@node_pass
def name_pad_modes(node: ir.Node) -> None:
    """pnnx does not know the default."""
    if node.op_type == "Pad" and "mode" not in node.attributes:
        node.attributes["mode"] = ir.AttrString("mode", "constant")
