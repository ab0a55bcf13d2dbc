"""Hand a part of the graph to ONNX Runtime's quantizer, and put the result in its place."""

from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir

from ortops.converter.graph import Array, building, op
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import attributes, constant, prune
from ortops.converter.passes.precision.backbone import backbone, exits, is_float, whole_layers
from ortops.converter.passes.precision.int8.weights import is_depthwise, round_layers, weights_of
from ortops.converter.passes.precision.trials import Spread

# ONNX Runtime runs these on integers. Those of the first kind pass values on as they are.
_MOVING = (
    "Concat",
    "Flatten",
    "MaxPool",
    "Relu",
    "Reshape",
    "Resize",
    "Slice",
    "Split",
    "Transpose",
)
_COMPUTING = ("Add", "AveragePool", "Clip", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid")
_BOUNDLESS = 1e30


def _region(nodes: list[ir.Node], chosen: Collection[ir.Node]) -> list[ir.Node]:
    """Return the chosen learned nodes, and those after them that can stay in integers."""
    found: dict[ir.Node, None] = {}
    able = whole_layers(nodes, lambda node: node in chosen or _runs_on_integers(node))
    for node in nodes:
        # One float input to a join must not keep a whole chain of shortcuts in float.
        enough = any if node.op_type in ("Add", "Concat") else all
        if node in chosen or (
            node in able and enough(x.producer() in found for x in _activations(node))
        ):
            found[node] = None
    return list(found)


def _activations(node: ir.Node) -> list[ir.Value]:
    data = node.inputs if node.op_type in ("Add", "Concat", "Mul") else node.inputs[:1]
    return [value for value in data if value is not None]


def _runs_on_integers(node: ir.Node) -> bool:
    if node.op_type == "Resize" and node.attributes.get_string("mode") != "nearest":
        return False
    if node.op_type == "Clip":  # a range always holds zero
        floor, ceiling = map(constant, node.inputs[1:])
        return floor is not None and ceiling is not None and bool(floor <= 0 <= ceiling)
    if any(x.const_value is not None for x in _activations(node)):
        return False
    return node.op_type in _MOVING + _COMPUTING and all(map(is_float, node.outputs))


def quantize(
    graph: ir.Graph, layers: list[ir.Node], spreads: dict[str, Spread], headroom: float
) -> None:
    """Each tensor gets `headroom` times the range that it was seen to need."""
    from onnxruntime.quantization import QDQQuantizer, QuantType
    from onnxruntime.quantization.calibrate import TensorData

    if not layers:
        return
    round_layers(graph, layers, spreads, _rounded)
    nodes = _region(backbone(graph), set(layers))
    leaving = exits(nodes)
    quantizer = QDQQuantizer(
        _extracted(nodes, leaving, graph.opset_imports[""]),
        per_channel=True,
        reduce_range=False,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QUInt8,
        tensors_range={
            name: TensorData(lowest=np.float32(low), highest=np.float32(high))
            for name, (low, high) in _ranges(nodes, spreads, headroom).items()
        },
        nodes_to_quantize=[],
        nodes_to_exclude=[],
        op_types_to_quantize=["Conv", "Gemm", *_MOVING, *_COMPUTING],
        extra_options={
            "ForceQuantizeNoInputCheck": True,
            "TensorQuantOverrides": {
                node.inputs[1].name: [{"axis": 0, "reduce_range": _is_summed_in_pairs(node)}]
                for node in layers
                if node.inputs[1]
            },
        },
    )
    _graft(graph, ir.from_proto(quantizer.quantize_model()).graph, nodes, leaving)


def _is_summed_in_pairs(node: ir.Node) -> bool:
    """Without VNNI, x86 adds two products in 16 bits, which only 7-bit weights cannot overflow."""
    return not is_depthwise(node)  # these kernels widen first


def _rounded(node: ir.Node) -> Array:
    """Round a layer's weights as the quantizer will."""
    weights = weights_of(node)
    peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    steps = np.maximum(peaks, 1e-30) / (64 if _is_summed_in_pairs(node) else 127)
    return np.asarray(np.rint(weights / steps) * steps)


def _range(value: ir.Value, spread: Spread, headroom: float) -> tuple[float, float]:
    low, high = spread.low * headroom, spread.high * headroom
    if (maker := value.producer()) and maker.op_type == "Clip":  # the range will do its work
        floor, ceiling = (float(np.asarray(constant(bound))) for bound in maker.inputs[1:])
        return max(low, floor), min(high, ceiling)
    if value.uses() and all(reader.op_type == "LeakyRelu" for reader in value.consumers()):
        return spread.low, high  # what is clipped below would have been scaled down anyway
    return low, high


def _ranges(
    nodes: list[ir.Node], spreads: dict[str, Spread], headroom: float
) -> dict[str, tuple[float, float]]:
    values, inside = (v for n in nodes for v in (*_activations(n), *n.outputs)), set(nodes)
    ranges = {str(v.name): _range(v, spreads[str(v.name)], headroom) for v in values}
    # A value that is only moved is rounded once, if its maker already uses the final scale.
    for node in reversed(nodes):
        for value in _activations(node) if node.op_type == "Concat" else ():
            if value.producer() in inside and (value.producer() or node).op_type != "Clip":
                ranges[str(value.name)] = ranges[str(node.outputs[0].name)]
    return ranges


def _extracted(nodes: list[ir.Node], leaving: list[ir.Value], opset: int) -> onnx.ModelProto:
    from onnxruntime.quantization.quant_utils import add_infer_metadata

    made = dict.fromkeys(value for node in nodes for value in node.outputs)
    read = dict.fromkeys(x for node in nodes for x in node.inputs if x and x not in made)
    describe = ir.serde.serialize_value
    part = onnx.helper.make_graph(
        [ir.serde.serialize_node(node) for node in nodes],
        "part",
        [describe(x) for x in read if x.const_value is None],
        [describe(x) for x in leaving],
        [ir.serde.serialize_tensor(x.const_value) for x in read if x.const_value is not None],
        value_info=[describe(x) for x in made if x not in leaving],
    )
    model = onnx.helper.make_model(part, opset_imports=[onnx.helper.make_opsetid("", opset)])
    add_infer_metadata(model)  # or the quantizer infers the shapes again, by way of a file
    return model


def _graft(graph: ir.Graph, part: ir.Graph, old: list[ir.Node], leaving: list[ir.Value]) -> None:
    known = {value.name: value for node in old for value in (*node.inputs, *node.outputs) if value}
    layers = {node.name: layer_of(node) for node in old}
    twins = {value: known[value.name] for value in part.inputs}
    part.sort()
    with building(graph) as builder:
        for value, twin in twins.items():
            # Or ONNX Runtime would quantize ahead of the pool, and run it in a slow layout.
            if (maker := twin.producer()) and maker.op_type == "MaxPool":
                builder.scope = layer_of(maker)
                twins[value] = op.Clip(twin, -_BOUNDLESS, _BOUNDLESS)
        for node in part:
            near = (n.name for n in (node, *node.predecessors(), *node.successors()))
            builder.scope = next((layers[name] for name in near if name in layers), builder.scope)
            inputs = [x and twins.get(x, constant(x)) for x in node.inputs]
            made = op.several(len(node.outputs), node.op_type, *inputs, **attributes(node))
            for value, twin in zip(node.outputs, made, strict=True):
                twins[value] = twin
                if value.name in known:
                    twin.shape = known[value.name].shape
    for value, result in zip(leaving, part.outputs, strict=True):
        value.replace_all_uses_with(new := twins[result], replace_graph_outputs=True)
        value.name, new.name = new.name, value.name
    prune(ir.Model(graph, ir_version=10))
    graph.sort()
