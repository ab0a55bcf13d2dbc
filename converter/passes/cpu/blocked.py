"""A LeakyRelu or Clip of a sum of convolutions rides on a convolution that changes nothing.

Cost: ONNX Runtime keeps those two in its blocked layout only inside a convolution. That is one
pass, in place of a reorder out of the layout, the activation and a reorder back.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import Convolution, copy, is_map
from ortops.converter.graph.rewriting import node_pass
from ortops.converter.passes.cpu import costs


@node_pass
def stay_blocked(node: ir.Node) -> Tensor | None:
    if node.op_type not in ("LeakyRelu", "Clip") or not is_map(x := node.inputs[0]):
        return None
    total, channels = x.producer(), x.fixed(1)
    if total is None or total.op_type != "Add" or channels % 4 or costs.block_size() == 1:
        return None
    if not any(map(Convolution.of, total.predecessors())):
        return None
    same = op.Conv(x, np.ones((channels, 1, 1, 1)), group=channels, kernel_shape=[1, 1])
    return copy(node, same, *node.inputs[1:])
