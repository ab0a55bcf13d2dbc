"""Stretches of the net run in NHWC, where wide convolutions can be Winograd's.

Cost: each node gains or loses as `nhwc_nodes` says, and each map that is needed in both layouts
costs a reorder. A minimum cut finds the best set of nodes.
"""

from collections.abc import Iterator

import onnx_ir as ir

from ortops.converter.graph import op
from ortops.converter.graph.nodes import ACTIVATIONS, ARITHMETIC, is_map
from ortops.converter.graph.rewriting import (
    graph_pass,
    replace,
    work_on,
)
from ortops.converter.graph.shapes import transpose
from ortops.converter.passes.cpu.costs import MapSizes, cpu
from ortops.converter.passes.cpu.minimum_cut import best_subset
from ortops.converter.passes.cpu.nhwc_nodes import NhwcMaps, in_nhwc

_FOLLOWERS = {*ACTIVATIONS, *ARITHMETIC, "BatchNormalization", "Concat", "LRN"}


@graph_pass
def convert_to_nhwc(model: ir.Model) -> None:
    graph = model.graph
    sizes, exact = MapSizes(graph), _before_argmax_pools(graph)
    able = {node: new for node in graph if node not in exact and (new := in_nhwc(node, sizes))}
    region = best_subset({node: new.gain for node, new in able.items()}, _borders(graph, sizes))
    nodes, maps = [node for node in graph if node in region], NhwcMaps()
    for node in nodes:
        work_on(node)
        results = able.pop(node).build(maps)
        if node.op_type == "Transpose":  # its result is in no layout of ours
            replace(node.outputs[0], op.Identity(results[0]))
        else:
            maps.known.update(zip(node.outputs, results, strict=True))
    for node in reversed(nodes):
        work_on(node)
        for value in node.outputs:
            if value.uses() or value.is_graph_output():
                replace(value, transpose(maps[value], 0, 3, 1, 2))


def _borders(graph: ir.Graph, sizes: MapSizes) -> Iterator[tuple[list[ir.Node | None], float]]:
    """Yield the nodes that touch each map, and its price if they differ in layout."""
    for value in filter(is_map, (*graph.inputs, *(v for node in graph for v in node.outputs))):
        producer = value.producer()
        if producer and producer.op_type == "Transpose":
            producer = None
        readers = [*value.consumers(), *[None] * value.is_graph_output()]
        price = sizes.values(value) * cpu().reorder + cpu().node
        yield [producer, *readers], price
        # Only a convolution or a pool takes a map back into NCHWc in one pass.
        if producer and (followers := [r for r in readers if r and r.op_type in _FOLLOWERS]):
            yield [producer, *followers], price


def _before_argmax_pools(graph: ir.Graph) -> set[ir.Node]:
    """Find what leads to a pool that gives indices: Winograd's rounding would break its ties."""
    found: set[ir.Node] = set()
    for node in reversed(graph):
        chooses = node.op_type == "MaxPool" and len(node.outputs) > 1
        if chooses or not found.isdisjoint(node.successors()):
            found.add(node)
    return found
