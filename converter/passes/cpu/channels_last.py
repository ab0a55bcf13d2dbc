"""Stretches of the net run channels last, where wide convolutions can be Winograd's.

Cost: each node gains or loses by its form in `forms`, and each map that crosses between the layouts
is one more pass. The set of nodes that gains most changes over.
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
from ortops.converter.passes.cpu import costs
from ortops.converter.passes.cpu.forms import Twins, form_of
from ortops.converter.passes.cpu.regions import best_region

_FOLLOWERS = {*ACTIVATIONS, *ARITHMETIC, "BatchNormalization", "Concat", "LRN"}


@graph_pass
def go_channels_last(model: ir.Model) -> None:
    graph = model.graph
    sizes, exact = costs.Sizes(graph), _before_choices(graph)
    forms = {node: form for node in graph if node not in exact and (form := form_of(node, sizes))}
    region = best_region({node: form.gain for node, form in forms.items()}, _borders(graph, sizes))
    nodes, twins = [node for node in graph if node in region], Twins()
    for node in nodes:
        work_on(node)
        results = forms.pop(node).build(twins)
        if node.op_type == "Transpose":  # its result is in no layout of ours
            replace(node.outputs[0], op.Identity(results[0]))
        else:
            twins.maps.update(zip(node.outputs, results, strict=True))
    for node in reversed(nodes):
        work_on(node)
        for value in node.outputs:
            if value.uses() or value.is_graph_output():
                replace(value, transpose(twins[value], 0, 3, 1, 2))


def _borders(graph: ir.Graph, sizes: costs.Sizes) -> Iterator[tuple[list[ir.Node | None], float]]:
    """Yield the nodes that touch each map, and its price if they differ in layout."""
    for value in filter(is_map, (*graph.inputs, *(v for node in graph for v in node.outputs))):
        producer = value.producer()
        if producer and producer.op_type == "Transpose":
            producer = None
        readers = [*value.consumers(), *[None] * value.is_graph_output()]
        price = sizes.values(value) * costs.CROSSING + costs.NODE
        yield [producer, *readers], price
        # Only a convolution or a pool takes a map back into the blocked layout in one pass.
        if producer and (followers := [r for r in readers if r and r.op_type in _FOLLOWERS]):
            yield [producer, *followers], price


def _before_choices(graph: ir.Graph) -> set[ir.Node]:
    """Find what leads to a pool that tells where its maxima lay: tiles would break its ties."""
    found: set[ir.Node] = set()
    for node in reversed(graph):
        chooses = node.op_type == "MaxPool" and len(node.outputs) > 1
        if chooses or not found.isdisjoint(node.successors()):
            found.add(node)
    return found
