"""A run of reshapes that ends in the shape it began with goes."""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import CHECK
from ortops.converter.graph.rewriting import node_pass

_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


@node_pass
def drop_round_trips(node: ir.Node) -> Tensor | None:
    shape = node.outputs[0].shape
    if shape is None or shape.has_unknown_dim():
        return None
    step: ir.Node | None = node
    while (
        step
        and step.op_type in _VIEWS
        and CHECK not in step.metadata_props
        and (x := step.inputs[0])
    ):
        step = x.producer()
        # The Reshape after a Python kernel stays: it is what reports the kernel's failure.
        if step and step.domain:
            return None
        if x.shape == shape:
            return op.Identity(x)
        if x.is_graph_output():  # the graph may yet be cut here
            return None
    return None
