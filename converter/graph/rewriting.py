"""What every pass needs: match nodes, replace them, and remove what is left over."""

from collections.abc import Callable, Iterable
from typing import Any

import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, building
from ortops.converter.graph.builder import SHARED_SIZE


def constant(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def attributes(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def operand(node: ir.Node, position: int = 0) -> Tensor:
    value = node.inputs[position]
    assert isinstance(value, Tensor)
    return value


def private_producer(value: ir.Value | None) -> ir.Node | None:
    """Return the node that makes a value, if one other node is all that reads it."""
    if value is None or value.is_graph_output() or len(value.uses()) != 1:
        return None
    return value.producer()


def layer_of(node: ir.Node) -> str:
    """Nodes are named `<layer>/<operator>`."""
    return (node.name or "").rpartition("/")[0] or "graph"


def replace(old: ir.Value, new: ir.Value) -> None:
    """Let `new` serve the readers of `old`, under its name if `new` has just been made."""
    fresh = not new.uses() and not new.is_graph_output() and new.producer() is not None
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    if fresh:
        old.name, new.name = new.name, old.name
    _discard([old])


def _discard(values: Iterable[ir.Value | None]) -> None:
    """Remove values that nothing reads, and whatever only they needed."""
    pending = list(values)
    while pending:
        value = pending.pop()
        # A short constant may have thousands of readers, and asking takes as long as listing them.
        short = (
            value is not None
            and value.const_value is not None
            and value.const_value.size <= SHARED_SIZE
        )
        if value is None or short or value.uses() or value.is_graph_output():
            continue
        node = value.producer()
        if value.is_initializer() and value.graph:
            del value.graph.initializers[str(value.name)]
            value.const_value = None  # frees the weights at once
        elif node and node.graph and not any(v.uses() or v.is_graph_output() for v in node.outputs):
            bodies = [
                a.as_graph() for a in node.attributes.values() if a.type is ir.AttributeType.GRAPH
            ]
            for reader in (node, *(inner for body in bodies for inner in body.all_nodes())):
                pending += reader.inputs
                for position in range(len(reader.inputs)):
                    reader.replace_input_with(position, None)
            node.graph.remove(node)


def prune(graph: ir.Graph) -> None:
    nodes = list(graph.all_nodes())
    _discard(value for node in nodes for value in node.outputs)
    for name, value in list(graph.initializers.items()):
        if not value.uses() and not value.is_graph_output():
            del graph.initializers[name]


def rewrite(model: ir.Model, rule: Callable[[ir.Node], ir.Value | None]) -> None:
    """Offer each standard node to `rule`, which may build a stand-in for its first output."""
    graph = model.graph
    with building(graph) as builder:
        before = list(graph)
        for node in before:
            if node.graph is graph and not node.domain:
                builder.scope = layer_of(node)
                if (new := rule(node)) is not None:
                    replace(node.outputs[0], new)
                    builder.forget_dims()
    if list(graph) != before:
        prune(graph)
        graph.sort()
