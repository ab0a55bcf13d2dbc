"""float16: the backbone computes in it, wherever its numbers fit."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import building
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import constant, prune
from ortops.converter.graph.shapes import FLOAT, cast
from ortops.converter.passes.precision.backbone import (
    activations,
    backbone,
    is_float,
    is_learned,
    whole_layers,
)
from ortops.converter.passes.precision.storage import survives_halving
from ortops.converter.passes.precision.trials import Feeds, Spread, observe

HALF = ir.DataType.FLOAT16
# PRelu is left out, since OpenCV 5 misreads its slopes in float16.
_SAFE = (
    *("Conv", "ConvTranspose", "Gemm", "BatchNormalization"),
    *("Add", "Div", "Max", "Mul", "Neg", "Sub", "Sum"),
    *("Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Tanh"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "Resize"),
    *("Concat", "DepthToSpace", "Flatten", "Pad", "Reshape", "Slice", "Split", "Transpose"),
)
_LARGEST = float(np.finfo(np.float16).max) / 16  # leaves room for other input, and for sums
_SMALLEST = 2.0**-8  # for a tensor's peak; its lesser values would lose their digits


def to_float16(model: ir.Model, samples: Iterable[Feeds]) -> None:
    graph, nodes = model.graph, backbone(model.graph)
    if not nodes:
        return
    spreads = observe(model, samples, activations(nodes))
    able = whole_layers(nodes, lambda node: _fits(node, spreads))
    chosen: dict[ir.Node, None] = {}
    for node in nodes:  # what comes before the first weights may be indices or coordinates
        if node in able and (is_learned(node) or not chosen.keys().isdisjoint(node.predecessors())):
            chosen[node] = None
    halves: dict[ir.Value, ir.Value] = {}
    with building(graph) as builder:
        for node in chosen:
            builder.scope = layer_of(node)
            for position, value in _operands(node):
                if value not in halves:
                    array = constant(value)
                    halves[value] = (
                        cast(value, HALF) if array is None else builder.constant(np.float16(array))
                    )
                node.replace_input_with(position, halves[value])
            for value in filter(is_float, node.outputs):
                halves[value] = value
                _widen_for_others(value, chosen)
    prune(model)
    graph.sort()


def _operands(node: ir.Node) -> list[tuple[int, ir.Value]]:
    """Return the inputs that must have the type of the result."""
    inputs = node.inputs[:1] if node.op_type == "Resize" else node.inputs
    return [(position, x) for position, x in enumerate(inputs) if x and is_float(x)]


def _fits(node: ir.Node, spreads: dict[str, Spread]) -> bool:
    def fits(value: ir.Value) -> bool:
        if (array := constant(value)) is not None:
            return survives_halving(array)
        spread = spreads[str(value.name)]
        peak = np.maximum(-spread.low, spread.high)
        return bool(peak == 0 or _SMALLEST <= peak <= _LARGEST)

    # A pool that tells where its maxima lay would see ties.
    safe = node.op_type in _SAFE and not node.domain and all(map(is_float, node.outputs))
    return safe and all(fits(x) for x in (*(x for _, x in _operands(node)), *node.outputs))


def _widen_for_others(value: ir.Value, chosen: dict[ir.Node, None]) -> None:
    """Make a value float16. Other readers get it as float32, under the name that it had."""
    uses = [use for use in value.uses() if use.node not in chosen and use.node.op_type != "Shape"]
    value.type = ir.TensorType(HALF)
    if uses or value.is_graph_output():
        wide = cast(value, FLOAT)
        for reader, position in uses:
            reader.replace_input_with(position, wide)
        if value.is_graph_output() and value.graph:
            value.graph.outputs[value.graph.outputs.index(value)] = wide
        value.name, wide.name = wide.name, value.name
