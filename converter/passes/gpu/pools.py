"""Max pools that do less work."""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import constant, node_pass, operand, private_producer
from ortops.converter.graph.windows import Window
from ortops.converter.passes.gpu.readers import is_4d

_WIDE = 7  # from this size on, a second kernel costs less than the square window


def _window(node: ir.Node) -> Window | None:
    is_pool = node.op_type == "MaxPool" and len(node.outputs) == 1 and is_4d(node.inputs[0])
    return Window.read(node) if is_pool else None


@node_pass
def pool_first(node: ir.Node) -> Tensor | None:
    """A pool that shrinks its map moves ahead of the bias and the activation, which keep order."""
    if (window := _window(node)) is None or max(window.strides) == 1:
        return None
    x, steps = operand(node), []
    while (step := private_producer(x)) and _keeps_order(step):
        steps.append(step)
        x = operand(step)
    if not steps:
        return None
    y = copy(node, x)
    y.shape = node.outputs[0].shape
    for step in reversed(steps):
        y = copy(step, y, *step.inputs[1:])
    return y


def _keeps_order(node: ir.Node) -> bool:
    if node.op_type == "Sub" and (shift := constant(node.inputs[1])) is not None:
        x, y = node.inputs[0], node.outputs[0]
        return (
            shift.ndim == 4 and shift.shape[2:] == (1, 1) and x is not None and x.shape == y.shape
        )
    return node.op_type in ("Relu", "LeakyRelu") and node.attributes.get_float("alpha", 0) >= 0


@node_pass
def separate_pools(node: ir.Node) -> Tensor | None:
    """A wide pool of stride 1, as in SPP, goes along the rows and then along the columns."""
    window = _window(node)
    if window is None or min(window.kernel) < _WIDE or {*window.strides, *window.dilations} != {1}:
        return None
    (height, width), (top, left, bottom, right) = window.kernel, window.pads
    rows = op.MaxPool(node.inputs[0], kernel_shape=[1, width], pads=[0, left, 0, right])
    y = op.MaxPool(rows, kernel_shape=[height, 1], pads=[top, 0, bottom, 0])
    y.shape = node.outputs[0].shape
    return y
