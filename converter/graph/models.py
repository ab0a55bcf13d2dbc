"""Whole models: start one, or cut one out of another."""

from collections.abc import Sequence
from typing import cast

import onnx
import onnx_ir as ir

from ortops import __version__
from ortops.converter.graph.tensor import Tensor


def new_input(
    name: str, shape: Sequence[int | str | None], dtype: ir.DataType = ir.DataType.FLOAT
) -> Tensor:
    return Tensor(name=name, shape=ir.Shape(shape), type=ir.TensorType(dtype))


def ir_version_for(opset: int) -> int:
    return onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])


def new_model(name: str, inputs: Sequence[Tensor], opset: int) -> ir.Model:
    """Start a model, at the oldest IR version that has its opset and functions."""
    graph = ir.Graph(inputs, [], nodes=[], opset_imports={"": opset}, name=name)
    version = max(8, ir_version_for(opset))
    return ir.Model(graph, ir_version=version, producer_name="ortops", producer_version=__version__)


def values_by_name(graph: ir.Graph) -> dict[str, Tensor]:
    made = (value for node in graph for value in node.outputs)
    values = (*graph.inputs, *graph.initializers.values(), *made)
    return {value.name: cast(Tensor, value) for value in values if value.name}


def extract(
    model: ir.Model, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]
) -> onnx.ModelProto:
    """Return the part of a model that computes `outputs` from `inputs` and constants."""
    part = ir.convenience.extract(model.graph, inputs, outputs)
    return ir.to_proto(ir.Model(part, ir_version=model.ir_version))
