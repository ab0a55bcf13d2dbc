"""Recover the definition that a .caffemodel holds beside its weights."""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet

from ortops.converter import limits
from ortops.converter.frontends.caffe import binary
from ortops.converter.frontends.caffe.field_numbers import BLOCKS, MESSAGES, PARTIAL, V1_TYPES
from ortops.converter.frontends.caffe.syntax import blocks, own_blocks, text, texts
from ortops.converter.frontends.common.records import Entry, Fields
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.core.files import decode
from ortops.errors import ConversionError

# A snapshot's layers are those of one phase already, and its blobs are read elsewhere.
_LEFT_OUT = ("blobs", "include", "exclude", "save_output_param")
_TRAINING = "0"
_LAST_AGREED = 130  # forks parted from BVLC after this block
_QUIET = {"Layer": {101, 102}, "V1Layer": {27, 42}}  # loss_param and accuracy_param
_NUMERIC_MODES = range(145, 151)  # NVIDIA's; they are plain numbers, and so no fork's blocks


@cache
def _classes() -> dict[str, Any]:
    written = MESSAGES | {name: fields for name, (_, fields) in BLOCKS.items()}
    rows = {name: [row.split() for row in fields.split(", ")] for name, fields in written.items()}
    return binary.message_classes(
        {
            name: {key: (int(number), "".join(kind) or "int32") for number, key, *kind in fields}
            for name, fields in rows.items()
        }
    )


def read(data: bytes, file: str) -> Fields:
    """Return the fields that the net's .prototxt would have. A layer's line is its position."""
    net = binary.parse(_classes()["Net"], data, file)
    limits.check_layer_count(file, len(net.layer) + len(net.layers))
    if any(layer.v0 for layer in net.layers):
        raise ConversionError(f"{file}: its layers are in the V0 format; give its .prototxt too")
    key, stored = ("layer", net.layer) if net.layer else ("layers", net.layers)
    if not any(layer.top for layer in stored):
        raise ConversionError(f"{file}: it holds weights alone; give its .prototxt too")
    layers = [Entry(_layer(layer, line, file), line) for line, layer in enumerate(stored, 1)]
    net.ClearField("layer")
    net.ClearField("layers")
    return _fields(net, 1) | {key: _without_splits(layers)}


def _fields(message: Any, line: int) -> Fields:
    def value(item: Any) -> str | Fields:
        if isinstance(item, bytes):
            return decode(item)
        if isinstance(item, int | float):
            return str(np.float32(item) if isinstance(item, float) else item)
        return _fields(item, line)

    fields = {
        field.name: [Entry(value(item), line) for item in items]
        for field, items in message.ListFields()
        if field.name not in _LEFT_OUT
    }
    if message.DESCRIPTOR.name not in (*PARTIAL, *_QUIET):
        fields |= _unread([number for number, _ in _unknown(message)], line)
    return fields


def _unknown(message: Any) -> list[tuple[int, Any]]:
    fields: Any = UnknownFieldSet(message)
    return [(field.field_number, field.data) for field in fields]


def _unread(numbers: list[int], line: int) -> Fields:
    """These refuse their layer, if it is needed, as any unknown field does."""
    return {f"number {n}, which only a .prototxt can name": [Entry("", line)] for n in numbers}


def _layer(message: Any, line: int, file: str) -> Fields:
    fields, version = _fields(message, line), message.DESCRIPTOR.name
    is_v1 = version == "V1Layer"
    if is_v1:
        names = dict(enumerate(V1_TYPES.split()))
        number = message.type[-1] if message.type else 0
        fields["type"] = [Entry(names.get(number, f"number {number}"), line)]
    named = {numbers[is_v1]: name for name, (numbers, _) in BLOCKS.items() if len(numbers) > is_v1}
    rule = caffe_layer.any_rule(text(fields, "type").replace("_", ""))
    own = [name for name in BLOCKS if rule and f"{name}_param" in own_blocks(rule)]
    extras = [
        (number, data)
        for number, data in _unknown(message)
        if number not in _QUIET[version]
        and (isinstance(data, bytes) or number not in _NUMERIC_MODES)
    ]
    for number, data in extras:
        # Forks clash on the later numbers, so there a layer's only block goes by its type.
        name = named.get(number)
        if name not in own and number > _LAST_AGREED:
            is_unnumbered = len(extras) == 1 and own and not BLOCKS[own[0]][0]
            name = own[0] if is_unnumbered else name if rule is None else None
        if name and isinstance(data, bytes):
            block = _fields(binary.parse(_classes()[name], data, file), line)
            fields[f"{name}_param"] = [Entry(block, line)]
        else:
            fields |= _unread([number], line)
    if texts(fields, "phase") == [_TRAINING]:
        for block in blocks(fields, "batch_norm_param"):
            block.pop("use_global_stats", None)  # what training turned off, a test net turns on
    fields.pop("phase", None)
    return fields


def _without_splits(layers: list[Entry]) -> list[Entry]:
    """Undo the Split that Caffe puts after each blob with several readers."""
    sources: dict[str, str] = {}
    kept = []
    for entry in layers:
        fields, line = entry
        assert isinstance(fields, dict)
        for key in fields.keys() & {"bottom", "top"}:
            fields[key] = [Entry(sources.get(name, name), line) for name in texts(fields, key)]
        if text(fields, "type").lower() == "split" and text(fields, "name").endswith("_split"):
            sources |= dict.fromkeys(texts(fields, "top"), text(fields, "bottom"))
        else:
            kept.append(entry)
    return kept
