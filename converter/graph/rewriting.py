"""What every pass needs: match nodes, replace them, and remove what is left over."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import onnx_ir as ir
from onnx_ir.passes.common import IdentityEliminationPass, ShapeInferencePass

from ortops.converter.graph import Array, Tensor, building, current
from ortops.converter.graph.builder import SHARED_SIZE, all_nodes, layer_of

# A pass changes any model in place, and returns whether it did.
Pass: TypeAlias = Callable[[ir.Model], bool]
NodeRule: TypeAlias = Callable[[ir.Node], ir.Value | None]


def apply(passes: Iterable[Pass], model: ir.Model) -> bool:
    return any([each(model) for each in passes])  # noqa: C419 (all must run)


def graph_pass(change: Callable[[ir.Model], object]) -> Pass:
    """Make a pass of a function that builds on the graph with `op`, and may leave it untidy."""

    @functools.wraps(change)
    def run(model: ir.Model) -> bool:
        graph = model.graph
        if any(value.type is None for node in graph for value in node.outputs if value.name):
            ShapeInferencePass(check_type=False, strict_mode=False)(model)  # it came from a file
        before = [(node, node.inputs) for node in graph]
        with building(graph):
            change(model)
        if changed := before != [(node, node.inputs) for node in graph]:
            prune(model)
            graph.sort()
        return changed

    return run


def node_pass(rule: NodeRule) -> Pass:
    """Make a pass of a rule for `rewrite`."""
    return functools.wraps(rule)(graph_pass(lambda model: rewrite(model, rule)))


def rewrite(model: ir.Model, rule: NodeRule) -> None:
    """Offer each standard node to `rule`, which may build a stand-in for its first output."""
    builder = current()
    for node in list(model.graph):
        if node.graph is model.graph and not node.domain and _is_typed(node):
            builder.scope = layer_of(node)
            if (new := rule(node)) is not None:
                replace(node.outputs[0], new)
                builder.forget_dims()


def _is_typed(node: ir.Node) -> bool:
    return all(x is None or x.type is not None for x in (*node.inputs, *node.outputs))


def work_on(node: ir.Node) -> None:
    """Let the nodes that are built next stand for this one's layer."""
    current().scope = layer_of(node)


def drop_identities(model: ir.Model) -> bool:
    return IdentityEliminationPass()(model).modified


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


def prune(model: ir.Model) -> bool:
    """Remove what no output needs. onnx-ir's pass keeps what a dead Loop's body reads."""
    graph = model.graph
    before = len(graph), len(graph.initializers)
    _discard([value for node in all_nodes(graph) for value in node.outputs])
    read = {value for node in all_nodes(graph) for value in node.inputs}
    for name, value in list(graph.initializers.items()):
        if not (value in read or value.is_graph_output() or value.is_graph_input()):
            del graph.initializers[name]
    return before != (len(graph), len(graph.initializers))
