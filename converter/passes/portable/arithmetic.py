"""Sums, rounding and activations."""

import functools

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy, is_map
from ortops.converter.graph.rewriting import attributes, constant, node_pass, operand
from ortops.converter.graph.shapes import FLOAT, reduce, unsqueeze


@node_pass
def sum_channels_by_convolution(node: ir.Node) -> Tensor | None:
    """pnnx loses a lone channel axis, and OpenCV 4 is wrong over all three axes of a map."""
    if node.op_type not in ("ReduceSum", "ReduceMean") or not is_map(x := node.inputs[0]):
        return None
    given = constant(node.inputs[1]) if len(node.inputs) > 1 else attributes(node).get("axes")
    axes = sorted(x.axis(int(axis)) for axis in (() if given is None else given))
    if axes[:1] != [1]:
        return None
    kind, channels = node.op_type.removeprefix("Reduce"), x.fixed(1)
    weights = np.full((1, channels, 1, 1), 1 if kind == "Sum" else 1 / channels, np.float32)
    y = reduce(kind, op.Conv(x, weights, kernel_shape=[1, 1]), axes[1:])
    return y if node.attributes.get_int("keepdims", 1) else op.Squeeze(y, axes)


@node_pass
def sum_over_two_axes(node: ir.Node) -> Tensor | None:
    """pnnx loses any lone axis after the first two."""
    if node.op_type not in ("ReduceSum", "ReduceMean") or len(node.inputs) < 2:
        return None
    x, axes = operand(node), constant(node.inputs[1])
    if axes is None or axes.size != 1 or x.shape is None or x.dtype != FLOAT or x.follows_values:
        return None
    if x.rank > 4 or (axis := x.axis(axes.item())) < 2:
        return None
    y = copy(node, unsqueeze(x, x.rank), [axis, x.rank])
    return op.Squeeze(y, [x.rank]) if node.attributes.get_int("keepdims", 1) else y


@node_pass
def broadcast_in_pairs(node: ir.Node) -> Tensor | None:
    """MNN broadcasts between two operands only."""
    if node.op_type not in ("Sum", "Max", "Min") or len(node.inputs) < 3:
        return None
    first, *others = (operand(node, position) for position in range(len(node.inputs)))
    if all(x.shape == first.shape for x in others):
        return None
    return functools.reduce(lambda y, x: copy(node, y, x), others, first)


@node_pass
def round_by_floor(node: ir.Node) -> Tensor | None:
    """MNN rounds a half away from zero, where ONNX takes the even neighbour."""
    if node.op_type != "Round":
        return None
    low = op.Floor(x := operand(node))
    excess, is_odd = x - low, low - op.Floor(low * 0.5) * 2
    return low + op.Where(excess > 0.5, 1.0, op.Where(excess < 0.5, 0.0, is_odd))


@node_pass
def shrink_by_selection(node: ir.Node) -> Tensor | None:
    """MNN's Shrink has the negative side the wrong way round."""
    if node.op_type != "Shrink":
        return None
    x, settings = operand(node), {"bias": 0.0, "lambd": 0.5} | attributes(node)
    below = op.Where(x < -settings["lambd"], x + settings["bias"], 0.0)
    return op.Where(x > settings["lambd"], x - settings["bias"], below)


@node_pass
def selu_as_elu(node: ir.Node) -> Tensor | None:
    """pnnx knows Selu only with PyTorch's constants."""
    if node.op_type != "Selu" or node.attributes.keys() != {"alpha", "gamma"}:
        return None
    settings = attributes(node)
    return op.Elu(operand(node), alpha=settings["alpha"]) * float(settings["gamma"])


@node_pass
def store_cast_bytes_as_halves(node: ir.Node) -> Tensor | None:
    """TensorRT takes an int8 constant only as the input of a DequantizeLinear."""
    stored = constant(node.inputs[0]) if node.op_type == "Cast" else None
    if stored is None or stored.dtype != np.int8:
        return None
    return copy(node, stored.astype(np.float16))
