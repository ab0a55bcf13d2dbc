"""PReLU becomes LeakyRelu if its slopes are equal, or else x + (1 - slope) * relu(-x).

Cost: PRelu leaves the blocked layout and runs on one thread. The two scalings stay in it, and take
the Relu and the sum into their own passes.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.blocks.activations import leaky
from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import is_map
from ortops.converter.graph.rewriting import constant, node_pass


@node_pass
def expand_prelu(node: ir.Node) -> Tensor | None:
    if node.op_type != "PRelu" or not is_map(x := node.inputs[0]):
        return None
    if (slopes := constant(node.inputs[1])) is None:
        return None
    if (slopes == slopes.flat[0]).all():
        return leaky(x, float(slopes.flat[0]))
    if slopes.shape != (x.fixed(1), 1, 1):
        return None
    zeros = np.zeros(slopes.size)
    below = op.Relu(channel_affine(x, zeros - 1, zeros))
    return channel_affine(below, 1 - slopes.ravel().astype(np.float64), zeros) + x
