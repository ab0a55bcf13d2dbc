"""The few fields of an ONNX model that a session reads or edits: onnx is slow to import.

protobuf carries the other fields along unparsed.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# For each message: field name, number in onnx.proto, and type. Brackets make it repeated.
_FIELDS: dict[str, list[tuple[str, int, Any]]] = {
    "Model": [
        ("ir_version", 1, int),
        ("graph", 7, "Graph"),
        ("opset_import", 8, ["Opset"]),
        ("functions", 25, ["Function"]),
    ],
    "Opset": [("domain", 1, str), ("version", 2, int)],
    "Function": [("node", 7, ["Node"]), ("opset_import", 9, ["Opset"]), ("domain", 10, str)],
    "Graph": [("node", 1, ["Node"]), ("initializer", 5, ["Tensor"]), ("output", 12, ["Value"])],
    "Tensor": [("data_location", 14, int)],
    "Value": [("name", 1, str)],
    "Node": [
        ("input", 1, [str]),
        ("output", 2, [str]),
        ("op_type", 4, str),
        ("attribute", 5, ["Attribute"]),
        ("domain", 7, str),
    ],
    "Attribute": [("s", 4, bytes), ("g", 6, "Graph")],
}
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {int: _Field.TYPE_INT64, str: _Field.TYPE_STRING, bytes: _Field.TYPE_BYTES}


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto")
    for message, fields in _FIELDS.items():
        add = file.message_type.add(name=message).field.add
        for name, number, kind in fields:
            field = add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, (kind,) = _Field.LABEL_REPEATED, kind
            field.type = _SCALARS.get(kind, _Field.TYPE_MESSAGE)
            if kind in _FIELDS:
                field.type_name = kind
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Model"]


Model = _model_class()
