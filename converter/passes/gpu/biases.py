"""A convolution's bias becomes a node of its own.

Cost: the provider adds a bias in a second kernel either way, and cuDNN's takes twice as long as
its own. It is a subtraction, since ONNX Runtime would fold an Add back in.
"""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import node_pass
from ortops.converter.passes.gpu.readers import filters_of


@node_pass
def split_biases(node: ir.Node) -> Tensor | None:
    if (filters := filters_of(node)) is None or len(node.inputs) < 3:
        return None
    y, bias = copy(node, *node.inputs[:2]), filters[1]
    y.shape = node.outputs[0].shape
    return op.Sub(y, -bias.reshape(1, -1, 1, 1)) if bias.any() else y
