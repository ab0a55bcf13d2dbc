"""The first layers of a fixed batch run picture by picture, so that their maps stay in the cache.

Cost: later layers have small maps and many weights, which a whole batch reads only once. The cut
lies where the gain, less the copies that split and join the batch, is greatest.
"""

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from ortops.converter.graph import Tensor, building, current, op
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.graph.nodes import ACTIVATIONS, ARITHMETIC, enlargement, is_map
from ortops.converter.graph.rewriting import (
    Pass,
    apply,
    constant,
    graph_pass,
    operand,
    replace,
    work_on,
)
from ortops.converter.graph.shapes import split
from ortops.converter.passes.cpu.costs import MapSizes, cpu

_CACHED_VALUES = 2**19
_MOST_NODES = 1000  # of all pictures together; each slows the session's start
_PER_PICTURE = {*ACTIVATIONS, *ARITHMETIC, "PRelu", "BatchNormalization", "LRN", "Conv"}
_PER_PICTURE |= {"ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool"}

Copies = dict[ir.Value | None, Tensor]


def with_batch_unrolled(passes: Sequence[Pass]) -> Pass:
    """Apply the passes to the front once, for one picture, so that its copies share weights."""

    def run(model: ir.Model) -> bool:
        with building(model.graph):
            if not (front := _best_front(model.graph)):
                return apply(passes, model)
        inputs, outputs = _borders(front)
        starts = [new_input(str(x.name), [1, *x.sizes[1:]]) for x in inputs]
        single = new_model("front", starts, model.opset_imports[""])
        with building(single.graph):
            copies = _copy(front, dict(zip(inputs, starts, strict=True)))
        for value in filter(is_map, copies.values()):
            value.shaped([1, *value.sizes[1:]])
        single.graph.outputs.extend(copies[y] for y in outputs)
        apply([graph_pass(lambda _: _leave_gap(inputs, outputs)), *passes], model)
        apply(passes, single)
        return graph_pass(lambda model: _fill_gap(model, single.graph))(model)

    return run


def _leave_gap(inputs: list[Tensor], outputs: list[Tensor]) -> None:
    for old, new in zip(outputs, current().node("Gap", inputs, {}, len(outputs)), strict=True):
        new.type, new.shape = old.type, old.shape
        replace(old, new)


def _fill_gap(model: ir.Model, single: ir.Graph) -> None:
    [gap] = (node for node in model.graph if node.op_type == "Gap")
    work_on(single[0])
    batch, results = operand(gap).fixed(0), []
    shared: list[ir.Node] = []  # these compute weights, which are the same for every picture
    fixed = {*single.initializers.values(), None}
    for node in single:
        if fixed.issuperset(node.inputs):
            shared.append(node)
            fixed.update(node.outputs)
    copies, own = _copy(shared, {}), [node for node in single if node.outputs[0] not in fixed]
    pictures = (split(operand(gap, i), [1] * batch, 0) for i in range(len(gap.inputs)))
    for starts in zip(*pictures, strict=True):
        copies.update(zip(single.inputs, starts, strict=True))
        results.append([*map(_copy(own, copies).get, single.outputs)])
    for old, parts in zip(gap.outputs, zip(*results, strict=True), strict=True):
        replace(old, op.Concat(*parts, axis=0))


def _copy(nodes: Iterable[ir.Node], copies: Copies) -> Copies:
    """Repeat the nodes in the open graph. `copies` has their inputs, and gets all else."""
    for node in nodes:
        work_on(node)
        for x in node.inputs:
            if x not in copies and (array := constant(x)) is not None:
                copies[x] = current().constant(array)
        inputs = map(copies.get, node.inputs)
        results = current().node(node.op_type, inputs, node.attributes, len(node.outputs))
        for old, new in zip(node.outputs, results, strict=True):
            new.type, new.shape, copies[old] = old.type, old.shape, new
    return copies


def _borders(nodes: list[ir.Node]) -> tuple[list[Tensor], list[Tensor]]:
    """Return the maps that enter these nodes, and those that leave them."""
    inside = set(nodes)
    read = dict.fromkeys(x for node in nodes for x in node.inputs if is_map(x))
    made = (y for node in nodes for y in node.outputs if is_map(y))
    return (
        [x for x in read if x.producer() not in inside],
        [y for y in made if y.is_graph_output() or not inside.issuperset(y.consumers())],
    )


def _best_front(graph: ir.Graph) -> list[ir.Node]:
    sizes, front, gain, best = MapSizes(graph), list[ir.Node](), 0.0, (0.0, 0)
    later = set[ir.Node]()  # what needs the front's results for the whole batch
    for node in graph:
        batch, before = _batch_of(node), set(node.predecessors())
        if batch < 2 or before & later or (front and batch != _batch_of(front[0])):
            later.update([node] if before & later or not before.isdisjoint(front) else [])
        elif batch * len(front) < _MOST_NODES:
            front.append(node)
            values = sum(map(sizes.values, node.outputs))
            weights = sum(x.const_value.size for x in node.inputs if x and x.const_value)
            gain += max(0, values - _CACHED_VALUES) * cpu().value
            gain -= (batch - 1) * (weights * cpu().weight + cpu().node)
            copied = sum(sizes.values(x) for side in _borders(front) for x in side)
            best = max(best, (gain - copied * cpu().value, len(front)))
    return front[: best[1]]


def _batch_of(node: ir.Node) -> int:
    """The fixed batch size of a node that treats all pictures alike and apart, or else 0."""
    if node.op_type in ("Concat", "Split"):
        known = node.attributes.get_int("axis") == 1
    else:
        known = bool(enlargement(node)) or (node.op_type in _PER_PICTURE and len(node.outputs) == 1)
    if node.domain or not known or not all(map(is_map, node.outputs)):
        return 0
    maps = [x for x in (*node.inputs, *node.outputs) if is_map(x)]
    arrays = [constant(x) for x in node.inputs if x and not is_map(x)]
    if any(a is None or (node.op_type in ARITHMETIC and a.shape[-4:-3] > (1,)) for a in arrays):
        return 0
    batches = {x.sizes[0] for x in maps}
    return 0 if len(batches) > 1 or any(None in x.sizes for x in maps) else maps[0].fixed(0)
