"""Opsets 9 to 12. Graphs are built at 13 or later, and lowered in one pass at the very end."""

import onnx
import onnx_ir as ir
from onnx import version_converter

from ortops.converter.graph import building, current
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.inference import infer_outputs
from ortops.converter.graph.models import ir_version_for
from ortops.converter.graph.rewriting import Pass, prune, replace
from ortops.converter.passes.opsets.rules import RULES
from ortops.errors import ConversionError

OLDEST, WORKING = 9, 13
_ADVICE = dict.fromkeys(
    ["TopK", "NonMaxSuppression"], "; a detector can be written with layout= or max_detections="
)


def lower_opset(opset: int) -> Pass:
    """Make the pass that rewrites a model of the working opset for this one."""

    def run(model: ir.Model) -> bool:
        if opset >= model.opset_imports[""] or opset >= WORKING:
            return False
        model.opset_imports[""] = opset
        with building(model.graph):
            _lower(model.graph, opset)
        prune(model)
        model.graph.sort()
        return True

    return run


def _lower(graph: ir.Graph, opset: int) -> None:
    for node in list(graph):
        current().scope = layer_of(node)
        bodies = [
            a.as_graph() for a in node.attributes.values() if a.type is ir.AttributeType.GRAPH
        ]
        for body in bodies:
            with current().inside(body):
                _lower(body, opset)
        try:
            if node.graph is graph and not bodies:
                _lower_node(node, opset)
        except ConversionError as error:
            raise ConversionError(
                f"layer {layer_of(node)!r} cannot be written at opset {opset}: {error}"
                + _ADVICE.get(node.op_type, "")
            ) from error


def _lower_node(node: ir.Node, opset: int) -> None:
    for since, rule in RULES:
        if opset < since and (new := rule(node)) is not None:
            for old, value in zip(node.outputs, new, strict=True):
                value.shape = old.shape
                replace(old, value)
            current().forget_dims()
            return
    if not onnx.defs.has(node.op_type, opset):
        raise ConversionError(f"it has no {node.op_type}")
    shapes = [y.shape for y in node.outputs]
    infer_outputs(node, opset)  # which refuses the attributes and types that came later
    for y, shape in zip(node.outputs, shapes, strict=True):
        y.shape = shape


def raise_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    """Bring a stored file of an old opset back to the working one."""
    if all(entry.version >= WORKING for entry in model.opset_import if not entry.domain):
        return model
    raised = version_converter.convert_version(model, WORKING)
    onnx.helper.set_model_props(raised, {e.key: e.value for e in model.metadata_props})
    return raised


def stamp_ir_version(model: ir.Model) -> bool:
    """Old tools refuse a newer IR version than goes with the opset. Functions need 8."""
    needed = max(ir_version_for(model.opset_imports[""]), 8 if model.functions else 0)
    changed, model.ir_version = model.ir_version != needed, needed
    return changed
