"""A Softmax over a map's channels is spelled out, and one over pairs becomes a Sigmoid.

Cost: ONNX Runtime transposes the classes to the last axis, then takes about 20 ns for each row
however short. That loses to a few whole passes when the rows are many.
"""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import Convolution, is_map
from ortops.converter.graph.rewriting import node_pass, private_producer
from ortops.converter.graph.shapes import FLOAT, reduce

_FEWEST_ROWS = 1000


@node_pass
def expand_softmax(node: ir.Node) -> Tensor | None:
    if node.op_type != "Softmax" or not isinstance(x := node.inputs[0], Tensor) or x.dtype != FLOAT:
        return None
    axis = x.axis(node.attributes.get_int("axis", -1))
    conv = Convolution.of(private_producer(x))
    if conv and conv.groups == 1 and axis == 1 and x.fixed(1) == 2:
        weights, bias = (part - part[::-1] for part in (conv.weights, conv.bias))
        return op.Sigmoid(replace(conv, weights=weights, bias=bias).build())
    others = [size or _FEWEST_ROWS for size in x.sizes[1:axis] + x.sizes[axis + 1 :]]
    if math.prod(others) < _FEWEST_ROWS:
        return None
    if axis == x.rank - 1 and x.sizes[axis] == 2:
        return op.Sigmoid(op.MatMul(x, np.array([[1.0, -1.0], [-1.0, 1.0]])))
    if axis == 1 and is_map(x):
        powers = op.Exp(x - reduce("Max", x, [1]))
        return powers / reduce("Sum", powers, [1])
    return None
