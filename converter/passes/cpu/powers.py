"""x * s ** -beta becomes square roots for beta 0.5 or 0.75, or else Exp and Log.

Cost: Pow works one value at a time on one thread, so this always pays.
"""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.rewriting import (
    constant,
    node_pass,
    private_producer,
)
from ortops.converter.graph.shapes import FLOAT


@node_pass
def expand_powers(node: ir.Node) -> Tensor | None:
    power = private_producer(node.inputs[1]) if node.op_type == "Mul" else None
    if power is None or power.op_type != "Pow":
        return None
    x, base, exponent = node.inputs[0], power.inputs[0], constant(power.inputs[1])
    if not isinstance(x, Tensor) or not isinstance(base, Tensor) or base.dtype != FLOAT:
        return None
    # A negative base has a power for a whole exponent, but no logarithm.
    if exponent is None or exponent.ndim or not exponent % 1:
        return None
    if float(exponent) not in (-0.5, -0.75):
        return x * op.Exp(op.Log(base) * exponent)
    root = op.Sqrt(base)
    return x / (root if exponent == -0.5 else root * op.Sqrt(root))
