"""A constant that repeats along short rows, as YOLO's anchors do, is spelled out at load.

Cost: ONNX Runtime takes about 20 ns to start each run of a broadcast, however short the run.
"""

import math

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import constant, node_pass

_LONGEST_RUN = 8
_SIZES = range(256, 2**18)


@node_pass
def expand_constants(node: ir.Node) -> Tensor | None:
    if node.op_type not in ("Add", "Sub", "Mul", "Div"):
        return None
    x, array = node.inputs[0], constant(node.inputs[1])
    if array is None or array.size < 2 or not isinstance(x, Tensor) or x.shape is None:
        return None
    sizes = [size or 0 for size in x.sizes]
    if math.prod(sizes) not in _SIZES or array.size >= math.prod(sizes):
        return None
    if not array.shape[-1] == sizes[-1] <= _LONGEST_RUN:
        return None
    return copy(node, x, op.Expand(node.inputs[1], sizes))
