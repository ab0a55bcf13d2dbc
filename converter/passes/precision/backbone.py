"""The part of a net that may lose precision: all that leads up to its last learned layers."""

from collections.abc import Callable

import onnx_ir as ir

from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import constant

_LEARNED = ("Conv", "ConvTranspose", "Gemm", "LSTM", "RNN")
_CHOOSING = ("ArgMax", "NonMaxSuppression", "NonZero", "TopK")


def is_learned(node: ir.Node) -> bool:
    return node.op_type in _LEARNED and constant(node.inputs[1]) is not None


def is_float(value: ir.Value | None) -> bool:
    return value is not None and value.dtype == ir.DataType.FLOAT


def after_choices(graph: ir.Graph) -> set[ir.Node]:
    """Return the nodes from a choice on, such as of region proposals. Two runs may differ there."""
    late: set[ir.Node] = set()
    for node in graph:
        if node.op_type in _CHOOSING or not late.isdisjoint(node.predecessors()):
            late.add(node)
    return late


def backbone(graph: ir.Graph) -> list[ir.Node]:
    """Return the learned nodes before any choice, and what they depend on, in order."""
    late, needed = after_choices(graph), set[ir.Node]()
    for node in reversed(graph):
        if (is_learned(node) and node not in late) or not needed.isdisjoint(node.successors()):
            needed.add(node)
    return [node for node in graph if node in needed]


def from_first_weights(nodes: list[ir.Node]) -> list[ir.Node]:
    """Leave out what comes before any learned node: it may hold indices or coordinates."""
    found: dict[ir.Node, None] = {}
    for node in nodes:
        if is_learned(node) or not found.keys().isdisjoint(node.predecessors()):
            found[node] = None
    return list(found)


def heads(nodes: list[ir.Node]) -> list[ir.Node]:
    """Return the nodes that end a backbone. They are learned, and nothing learned follows them."""
    inside = set(nodes)
    return [node for node in nodes if inside.isdisjoint(node.successors())]


def whole_layers(nodes: list[ir.Node], fits: Callable[[ir.Node], bool]) -> set[ir.Node]:
    """Return the float nodes of those layers whose every float node fits.

    The steps within a layer, such as the squares of a normalization, need more precision than its
    result does.
    """
    floats = [node for node in nodes if any(map(is_float, node.outputs))]
    unfit = {layer_of(node) for node in floats if not fits(node)}
    return {node for node in floats if layer_of(node) not in unfit}
