"""Mish, which the front ends write in five nodes for the CPU's sake, becomes three.

The provider has no kernel for the whole of it.
"""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import attributes, node_pass, operand
from ortops.converter.passes.gpu.readers import filters_of


@node_pass
def shorten_mish(node: ir.Node) -> Tensor | None:
    """Match z - z / HardSigmoid(Sigmoid(z) ** 2), where z is -x."""
    if node.op_type != "Sub":
        return None
    z, steps = operand(node), [node]
    for kind in "Div", "HardSigmoid", "Mul", "Sigmoid":
        last = steps[-1].inputs[-1]
        if last is None or (step := last.producer()) is None or step.op_type != kind:
            return None
        steps.append(step)
    _, quotient, mean, square, sigmoid = steps
    if not (quotient.inputs[0] is sigmoid.inputs[0] is z and square.inputs[0] is square.inputs[1]):
        return None
    if attributes(mean) != {"alpha": 0.5, "beta": 0.5}:
        return None
    conv = z.producer()
    if conv and (filters := filters_of(conv)) and len(z.uses()) == 3 and not z.is_graph_output():
        x = copy(conv, conv.inputs[0], -filters[0], -filters[1])
        x.shape = z.shape
    else:
        x = -z
    return x * op.Tanh(op.Softplus(x))
