"""Exact rewrites that come first: they save work, or let ONNX Runtime stay in integers."""

import onnx_ir as ir

from ortops.converter.graph import current
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import (
    constant,
    graph_pass,
    operand,
    replace,
)
from ortops.converter.graph.shapes import narrow
from ortops.converter.passes.cpu.lrn import expand_lrn
from ortops.converter.passes.cpu.pools import cascade_pools
from ortops.converter.passes.cpu.subsampling import subsample_early
from ortops.converter.passes.precision.backbone import backbone


def prepare(model: ir.Model) -> None:
    """Tuning leaves quantized maps alone, so those of its rewrites that pay there come now."""
    for rewrite in (subsample_early, cascade_pools, expand_lrn, _slice_splits):
        rewrite(model)


@graph_pass
def _slice_splits(model: ir.Model) -> None:
    """A Split of which one part is read becomes a Slice."""
    graph = model.graph
    for node in (node for node in backbone(graph) if node.op_type == "Split"):
        used = [value for value in node.outputs if value.uses() or value.is_graph_output()]
        if len(used) == 1 and (lengths := constant(node.inputs[1])) is not None:
            current().scope, index = layer_of(node), node.outputs.index(used[0])
            start, length = int(lengths[:index].sum()), int(lengths[index])
            axis = node.attributes.get_int("axis", 0)
            replace(used[0], narrow(operand(node), axis, start, length))
