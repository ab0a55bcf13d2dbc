"""Decode protobuf messages from a table of field numbers."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from ortops.errors import ConversionError

# For each message, each field's number and type: a scalar's name, or another message's.
Schema: TypeAlias = Mapping[str, Mapping[str, tuple[int, str]]]


def message_classes(schema: Schema) -> dict[str, Any]:
    """Every field is read as repeated, so numbers may be packed or not."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="ortops_caffemodel.proto")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for key, (number, kind) in fields.items():
            field = message.field.add(name=key, number=number, label=kinds.LABEL_REPEATED)
            if kind in schema:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])


def parse(message_class: Any, data: bytes, file: str) -> Any:
    try:
        return message_class.FromString(data)
    except DecodeError as error:
        raise ConversionError(
            f"{file}: it is truncated, or is not a Caffe binary ({len(data):,} bytes); "
            "download it again, and check that it is not a solver state or a Darknet file"
        ) from error
