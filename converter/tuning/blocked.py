"""Two patterns that would leave the blocked layout get a node that keeps them in it.

A LeakyRelu or Clip of a sum rides on a convolution that changes nothing. A product with one gate
for each channel, as in squeeze-and-excitation, first stretches the gates over the map.

Cost: one pass, in place of a reorder out of the layout and one back.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.blocks.resampling import repeat_pixels
from ortops.converter.graph import Tensor, op
from ortops.converter.passes.rewriting import rewrite
from ortops.converter.tuning import costs
from ortops.converter.tuning.layers import copy, is_map


def stay_blocked(model: ir.Model) -> None:
    rewrite(model, _keep)


def _is_blocked(value: ir.Value | None) -> bool:
    """Whether a convolution wrote this map, or one that it sums or activates."""
    if not is_map(value) or costs.block_size() == 1 or (node := value.producer()) is None:
        return False
    if node.op_type in ("Add", "Mul"):
        return any(x and (p := x.producer()) and p.op_type == "Conv" for x in node.inputs)
    if node.op_type in ("Relu", "LeakyRelu", "Clip", "Sigmoid"):
        return _is_blocked(node.inputs[0])
    return node.op_type == "Conv" and value.fixed(1) % 4 == 0


def _keep(node: ir.Node) -> Tensor | None:
    if node.op_type in ("LeakyRelu", "Clip") and is_map(x := node.inputs[0]) and _is_blocked(x):
        channels, source = x.fixed(1), x.producer()
        if source and source.op_type == "Add" and channels % 4 == 0:
            same = op.Conv(x, np.ones((channels, 1, 1, 1)), group=channels, kernel_shape=[1, 1])
            return copy(node, same, *node.inputs[1:])
    if node.op_type == "Mul" and all(map(_is_blocked, node.inputs)):
        gates, x = sorted(filter(is_map, node.inputs), key=lambda x: x.sizes[2:] != (1, 1))
        height, width = x.sizes[2:]
        if gates.sizes[1:] == (x.sizes[1], 1, 1) and height and width and height * width > 1:
            return x * repeat_pixels(gates, height, width)
    return None
