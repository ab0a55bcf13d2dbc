"""The standard-ONNX bodies of the ai.ortops nodes: attach them as functions, or inline them."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass

from ortops import ops
from ortops.converter.graph.rewriting import apply, drop_identities
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.errors import ConversionError


def attach_bodies(model: ir.Model) -> bool:
    """Give each custom node its body, and import only the domains in use."""
    before = set(model.functions), set(model.opset_imports)
    used = {(node.domain, node.op_type) for node in model.graph.all_nodes()}
    for identifier in [key for key in model.functions if key[0] == ops.DOMAIN]:
        del model.functions[identifier]
    if any(domain == ops.DOMAIN for domain, _ in used):
        for body in ops.functions(model.opset_imports[""]):
            if (body.domain, body.name) in used:
                function = ir.serde.deserialize_function(body)
                model.functions[function.identifier()] = function
    for domain in model.opset_imports.keys() - {"", *(domain for domain, _ in used)}:
        del model.opset_imports[domain]
    return before != (set(model.functions), set(model.opset_imports))


def inline_bodies(model: ir.Model) -> bool:
    """Put the bodies in the place of their nodes, and fold what is then constant."""
    changed = attach_bodies(model)
    if not inline_plainly(model):
        return changed
    apply([fold_constants, drop_identities], model)
    return True


def inline_plainly(model: ir.Model) -> bool:
    """Inline without folding, which takes shape inference over the whole model."""
    attach_bodies(model)
    if not model.functions:
        return False
    InlinePass()(model)
    NameFixPass()(model)
    attach_bodies(model)
    return True


def refuse_python_ops(model: ir.Model) -> bool:
    for node in model.graph.all_nodes():
        if node.domain:
            raise ConversionError(
                f"{node.name!r} runs in Python, so target='standard' cannot hold it; "
                "write the layer as ONNX nodes"
            )
    return False
