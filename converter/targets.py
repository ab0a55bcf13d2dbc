"""Finish a model for the runtime that will load it."""

from typing import Literal, TypeAlias

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass

from ortops import __version__, ops
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.converter.passes.simplify.identities import drop_identities
from ortops.errors import ConversionError

Target: TypeAlias = Literal["onnxruntime", "standard"]


def check_opset(opset: int) -> None:
    if not isinstance(opset, int) or opset < ops.OLDEST_OPSET or not _loads(opset):
        newest = next(filter(_loads, range(onnx.defs.onnx_opset_version(), 0, -1)))
        raise ConversionError(
            f"opset must lie between {ops.OLDEST_OPSET} and {newest}, the newest that this "
            f"ONNX Runtime loads, not {opset!r}"
        )


def _loads(opset: int) -> bool:
    if opset <= 21 or opset > onnx.defs.onnx_opset_version():  # every supported release loads 21
        return opset <= 21
    import onnxruntime as ort

    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    trial = onnx.parser.parse_model(f"{header} trial (float x) => (float y) {{y = Identity(x)}}")
    try:
        ort.InferenceSession(trial.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors share no narrower base
        return False
    return True


def new_model(graph: ir.Graph) -> ir.Model:
    """Wrap a graph, at the oldest IR version that has its opset and functions."""
    opset = onnx.helper.make_opsetid("", graph.opset_imports[""])
    version = min(10, max(8, onnx.helper.find_min_ir_version_for([opset])))
    return ir.Model(graph, ir_version=version, producer_name="ortops", producer_version=__version__)


def attach_bodies(model: ir.Model) -> None:
    """Give each custom node its body in standard ONNX, and import only the domains in use."""
    used = {(node.domain, node.op_type) for node in model.graph.all_nodes()}
    model.functions.clear()
    for body in ops.functions(model.opset_imports[""]):
        if (body.domain, body.name) in used:
            function = ir.serde.deserialize_function(body)
            model.functions[function.identifier()] = function
    for domain in model.opset_imports.keys() - {"", *(domain for domain, _ in used)}:
        del model.opset_imports[domain]


def inline_bodies(model: ir.Model) -> None:
    """Put the bodies in the place of the ai.ortops nodes, and fold what is then constant."""
    attach_bodies(model)
    if model.functions:
        InlinePass()(model)
        NameFixPass()(model)
        fold_constants(model)
        drop_identities(model)
        attach_bodies(model)


def finish(model: ir.Model, target: Target) -> None:
    if target == "onnxruntime":
        attach_bodies(model)
        return
    inline_bodies(model)
    for node in model.graph.all_nodes():
        if node.domain:
            raise ConversionError(
                f"{node.name!r} runs in Python, so target='standard' cannot hold it; "
                "write the layer as ONNX nodes"
            )
