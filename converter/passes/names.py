"""Learned constants are named for their role, as in `conv1/weight` and `conv1/bias`."""

import onnx_ir as ir

from ortops.converter.graph.builder import Builder, layer_of

_ROLES = {
    **dict.fromkeys(["Conv", "ConvTranspose", "Gemm"], ("weight", "bias")),
    "MatMul": ("weight",),
    "BatchNormalization": ("weight", "bias", "mean", "variance"),
    "PRelu": ("slope",),
}
_UNPACKING = ("Cast", "DequantizeLinear", "Mul")


def name_weights(model: ir.Model) -> bool:
    wishes: dict[ir.Value, str] = {}
    for node in model.graph.all_nodes():
        for value, role in zip(node.inputs[1:], _ROLES.get(node.op_type, ()), strict=False):
            while value and (maker := value.producer()) and maker.op_type in _UNPACKING:
                value = maker.inputs[0]
            if value and value.is_initializer() and not value.is_graph_output():
                wishes.setdefault(value, f"{layer_of(node)}/{role}")
    # A weight that has its name already, or is an input too, keeps it.
    wishes = {
        value: wish
        for value, wish in wishes.items()
        if not (str(value.name).startswith(wish) or value.is_graph_input())
    }
    unique = Builder(model.graph).unique
    for value, wish in wishes.items():
        value.name = unique(wish)
    return bool(wishes)
