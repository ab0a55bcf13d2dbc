"""Resizing in NHWC, where ONNX Runtime would transpose to NCHW and back.

Cost: transposing a picture's three channels takes longer than all the rest of its preparation.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.nodes import copy, enlargement
from ortops.converter.graph.rewriting import constant, node_pass, operand
from ortops.converter.graph.shapes import reshape, transpose, unsqueeze
from ortops.converter.passes.gpu.readers import TO_NCHW, TO_NHWC

PREPROCESS = "preprocess"  # the layer of the nodes that prepare a picture


def before_transpose(value: ir.Value | None) -> Tensor | None:
    """Return the NHWC tensor of which this is the NCHW form."""
    node = value and value.producer()
    if (
        node
        and node.op_type == "Transpose"
        and tuple(node.attributes.get_ints("perm", ())) == TO_NCHW
    ):
        return operand(node)
    return None


@node_pass
def resize_channels_last(node: ir.Node) -> Tensor | None:
    """A picture's Transpose sinks through its preparation, to meet the net's own and cancel."""
    x = before_transpose(node.inputs[0]) if node.inputs else None
    if x is None or layer_of(node) != PREPROCESS:
        return None
    if node.op_type == "Shape":
        return None if node.attributes else op.Gather(op.Shape(x), list(TO_NCHW))
    shape = node.outputs[0].shape
    if shape is None or (y := _channels_last(node, x)) is None:
        return None
    y.shape = ir.Shape([shape[axis] for axis in TO_NHWC])
    return transpose(y, *TO_NCHW)


def _channels_last(node: ir.Node, x: Tensor) -> Tensor | None:
    rest = node.inputs[1:]
    match node.op_type:
        case "Cast":
            return copy(node, x)
        case "Add" | "Sub" | "Mul" if (array := constant(rest[0])) is not None:
            return copy(node, x, np.array(array, ndmin=4).transpose(TO_NHWC).copy())
        case "Gather" if rest[0] and rest[0].shape is not None and len(rest[0].shape) == 1:
            return copy(node, x, *rest, axis=TO_NCHW[node.attributes.get_int("axis", 0)])
        case "ReduceSum" if (axes := constant(rest[0])) is not None:
            return copy(node, x, np.take(TO_NCHW, axes))
        case "Slice" if len(rest) > 2 and (axes := constant(rest[2])) is not None:
            return copy(node, x, *rest[:2], np.take(TO_NCHW, axes), *rest[3:])
        case "Resize" if node.attributes.get_string("mode") == "linear" and len(rest) == 3:
            # The provider interpolates only the last axes, so the channels pass for a third.
            sizes = op.Concat(op.Gather(rest[2], [0]), [1], op.Gather(rest[2], [2, 3, 1]), axis=0)
            return op.Squeeze(copy(node, unsqueeze(x, 1), None, None, sizes), [1])
        case "Pad" if len(rest) == 2 and (channels := x.sizes[3]):
            # Its fast kernel pads only the last two axes, so a row takes in its channels.
            rows = unsqueeze(reshape(x, [*x.dims[:2], x.dims[2] * channels]), 1)
            padded = op.Squeeze(
                copy(node, rows, op.Mul(rest[0], [1, 1, 1, channels] * 2), rest[1]), [1]
            )
            return op.Reshape(padded, [0, 0, -1, channels])
    return None


@node_pass
def upsample_channels_last(node: ir.Node) -> Tensor | None:
    """Repeating pixels works on any axes. These two Transposes cancel those around them."""
    is_nearest = node.op_type == "Resize" and node.attributes.get_string("mode") == "nearest"
    if not is_nearest or len(node.inputs) != 3 or not (factors := enlargement(node)):
        return None
    y = copy(node, transpose(operand(node), *TO_NHWC), None, [1.0, *factors, 1.0])
    y = transpose(y, *TO_NCHW)
    y.shape = node.outputs[0].shape
    return y
