"""A margin of zeros before a pool stays apart from the pool's own padding."""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import constant, node_pass
from ortops.converter.graph.shapes import FLOAT


@node_pass
def keep_margins_out_of_pools(node: ir.Node) -> Tensor | None:
    """ONNX Runtime up to 1.31 merges the two and loses the zeros, but not a margin of -1e-38."""
    if node.op_type != "Pad" or not any(map(_skips_its_padding, node.outputs[0].consumers())):
        return None
    fill = constant(node.inputs[2]) if len(node.inputs) > 2 and node.inputs[2] else np.zeros(())
    if node.attributes.get_string("mode", "constant") != "constant" or fill is None or fill.any():
        return None
    if node.outputs[0].dtype != FLOAT:
        return None
    return copy(node, *node.inputs[:2], -float(np.finfo(np.float32).tiny), *node.inputs[3:])


def _skips_its_padding(node: ir.Node) -> bool:
    is_padded = any(node.attributes.get_ints("pads", ()))
    return node.op_type == "MaxPool" or (node.op_type == "AveragePool" and is_padded)
