"""float16: the backbone computes in it, wherever its numbers fit."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import building
from ortops.converter.graph.rewriting import constant, prune, work_on
from ortops.converter.graph.shapes import FLOAT, cast
from ortops.converter.passes.precision.backbone import (
    backbone,
    from_first_weights,
    is_float,
    whole_layers,
)
from ortops.converter.passes.precision.running import Feeds
from ortops.converter.passes.precision.statistics import observe_peaks
from ortops.converter.passes.precision.storage import survives_halving

HALF = ir.DataType.FLOAT16
_SAFE = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization"),
    *("Add", "Div", "Max", "Mul", "Neg", "Sub", "Sum"),
    *("Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Tanh"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "Resize"),
    *("Concat", "DepthToSpace", "Flatten", "Pad", "Reshape", "Slice", "Split", "Transpose"),
)
# OpenCV 5 misreads slopes in float16, and Reorg is left to our kernel in other files.
_SAFE_ON_GPUS = (*_SAFE, "PRelu", "Reorg")
_LARGEST = float(np.finfo(np.float16).max) / 16  # leaves room for other input, and for sums
_SMALLEST = 2.0**-8  # for a tensor's peak; its lesser values would lose their digits


def to_float16(model: ir.Model, samples: Iterable[Feeds], *, for_gpu: bool) -> None:
    nodes, kinds = backbone(model.graph), _SAFE_ON_GPUS if for_gpu else _SAFE
    if not nodes:
        return
    values = [x for node in nodes for x in (*_operands(node).values(), *node.outputs)]
    computed = (x for x in values if is_float(x) and x.const_value is None)
    peaks = observe_peaks(model, samples, computed)

    def value_fits(x: ir.Value) -> bool:
        if (array := constant(x)) is not None:
            return survives_halving(array)
        return peaks[x] == 0 or _SMALLEST <= peaks[x] <= _LARGEST

    def node_fits(node: ir.Node) -> bool:
        # A pool that tells where its maxima lay would see ties.
        safe = node.op_type in kinds and all(map(is_float, node.outputs))
        return safe and all(map(value_fits, (*_operands(node).values(), *node.outputs)))

    able = whole_layers(nodes, node_fits)
    chosen = dict.fromkeys(from_first_weights([node for node in nodes if node in able]))
    halves: dict[ir.Value, ir.Value] = {}
    with building(model.graph) as builder:
        for node in chosen:
            work_on(node)
            for position, value in _operands(node).items():
                if value not in halves:
                    array = constant(value)
                    halves[value] = (
                        cast(value, HALF) if array is None else builder.constant(np.float16(array))
                    )
                node.replace_input_with(position, halves[value])
            for value in node.outputs:
                halves[value] = value
                _widen_for_others(value, chosen)
    prune(model)
    model.graph.sort()


def _operands(node: ir.Node) -> dict[int, ir.Value]:
    """Return, by position, the inputs that must have the type of the result."""
    inputs = node.inputs[:1] if node.op_type == "Resize" else node.inputs
    return {position: x for position, x in enumerate(inputs) if x and is_float(x)}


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
