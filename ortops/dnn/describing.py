"""A net's shapes, operations and memory at some input shapes, and drawings of it."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ortops.dnn import layouts, opencv
from ortops.dnn.source import NetSource


class LayerFacts(NamedTuple):
    name: str
    type: str
    sources: list[tuple[int, int]]
    inputs: list[list[int]]
    outputs: list[list[int]]
    flops: int = 0
    weight_bytes: int = 0

    @property
    def output_bytes(self) -> int:
        return 4 * sum(map(math.prod, self.outputs))


def describe(source: NetSource, given: Any) -> list[LayerFacts]:
    """Take one shape or one for each input, and return the layers by id."""
    table = source.table
    shapes = [given] if len(given) and np.ndim(given[0]) == 0 else given
    shapes = [[int(size) for size in np.ravel(shape)] for shape in shapes]
    if not 0 < len(shapes) <= len(table.inputs):
        text = f"give a shape for each of the inputs {table.inputs}, not {len(shapes)} shapes"
        raise opencv.error(text, code=opencv.ASSERTION)
    named = table.declared | dict(zip(table.inputs, shapes, strict=False))
    with opencv.refusals_as_errors(opencv.ASSERTION):
        view = source.view()
        view.use_classes(source.classes, named)
        measures = view.measure(named)
    shapes = [named.get(name, []) for name in table.inputs]
    facts = [LayerFacts("_input", "", [], shapes, shapes)]
    for row, (sizes, flops, weight_bytes) in zip(table.rows, measures, strict=True):
        inputs = [facts[layer].outputs[port] for layer, port in row.inputs]
        outputs = [layouts.presented_shape(row.layout, shape, shapes[0][0]) for shape in sizes]
        facts.append(
            LayerFacts(row.name, row.type, row.inputs, inputs, outputs, flops, weight_bytes)
        )
    return facts


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def as_dot(facts: Sequence[LayerFacts]) -> str:
    """For Graphviz."""
    lines = ["digraph G {"]
    for layer in facts[1:]:
        outputs = (f"output: {' x '.join(map(str, shape))}" for shape in layer.outputs)
        label = "\n".join([layer.name, layer.type, *outputs])
        lines.append(f"\t{_quoted(layer.name)} [label={_quoted(label)} shape=box]")
        sources = dict.fromkeys(facts[number].name for number, _ in layer.sources)
        lines += [f"\t{_quoted(name)} -> {_quoted(layer.name)}" for name in sources]
    return "\n".join([*lines, "}\n"])


def as_pbtxt(facts: Sequence[LayerFacts], input_names: Sequence[str]) -> str:
    """ONNX's text format with OpenCV's layers as the nodes, for Netron."""
    import onnx
    from google.protobuf import text_format

    def tensor(layer: int, port: int) -> str:
        return f"{facts[layer].name}_output{port}" if layer else input_names[port]

    model = onnx.ModelProto(producer_name="ortops")
    read = {(layer, port) for each in facts for layer, port in each.sources}
    for number, layer in enumerate(facts):
        names = [tensor(number, port) for port in range(len(layer.outputs))]
        for port, (name, shape) in enumerate(zip(names, layer.outputs, strict=True)):
            inner = model.graph.value_info if (number, port) in read else model.graph.output
            value = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            (inner if number else model.graph.input).append(value)
        if number:
            inputs, kind = [tensor(*pin) for pin in layer.sources], f"cv::dnn::{layer.type}"
            model.graph.node.add(name=layer.name, op_type=kind, input=inputs, output=names)
    return text_format.MessageToString(model)
