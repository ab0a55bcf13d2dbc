"""Ask ONNX for the types and shapes that one node produces."""

import onnx
import onnx_ir as ir

from ortops.errors import ConversionError

# Shapes, axes and pads are short; inference never reads the values of anything longer.
_LONGEST_READ = 32


def infer_outputs(node: ir.Node, opset: int) -> None:
    """Set the type and shape of the node's outputs from those of its inputs."""
    types, data = {}, {}
    for value in node.inputs:
        if value is None:
            continue
        assert value.name and value.type
        types[value.name] = proto = onnx.TypeProto()
        ir.serde.serialize_type_into(proto, value.type)
        if value.shape is not None:
            ir.serde.serialize_shape_into(proto, value.shape)
        if value.const_value is not None and value.const_value.size <= _LONGEST_READ:
            data[value.name] = ir.serde.serialize_tensor(value.const_value)
    try:
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset),
            ir.serde.serialize_node(node),
            types,
            data,
            opset_imports=[onnx.helper.make_opsetid("", opset)],
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        shapes = ", ".join(str(value.shape) for value in node.inputs if value is not None)
        reason = " ".join(str(error).split())
        raise ConversionError(f"{node.op_type} cannot take {shapes}: {reason}") from error
    for value in node.outputs:
        proto = inferred[str(value.name)]
        value.type = ir.serde.deserialize_type_proto_for_type(proto)
        value.shape = ir.serde.deserialize_type_proto_for_shape(proto)
