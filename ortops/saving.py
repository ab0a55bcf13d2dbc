"""Write files so that a failure leaves what was there before."""

import glob
import hashlib
import itertools
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.wrappers_pb2 import UInt64Value

from ortops.errors import ConversionError

PROTOBUF_LIMIT = 2**31 - 1
_SMALLEST_EXTERNAL = 1024  # bytes; shape inference must be able to read shorter tensors
_ALIGNMENT = 2**16

Serialized = tuple[int, Iterable[bytes]]  # a length, and the pieces that make it up


def write_atomically(path: str | os.PathLike[str], pieces: Iterable[bytes]) -> None:
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def save(model: onnx.ModelProto, path: str | os.PathLike[str]) -> list[Path]:
    """Write a model atomically, and return its files.

    Past 2 GiB the weights go to a second one, `<path>.<checksum>.data`.
    """
    path = Path(path)
    _protect_sources(model, path)
    size, pieces = _serialize(model, model.graph.initializer)
    if size > PROTOBUF_LIMIT:
        return [path, _save_with_data(model, path)]
    write_atomically(path, pieces)
    return [path]


def _protect_sources(model: onnx.ModelProto, path: Path) -> None:
    recorded = (json.loads(p.value) for p in model.metadata_props if p.key == "ortops.sources")
    for role, digest in next(recorded, {}).items():
        alike = path.is_file() and path.stat().st_size == digest["bytes"]
        if alike and hashlib.sha256(path.read_bytes()).hexdigest() == digest["sha256"]:
            raise ConversionError(f"{path} is the model's {role}; write to another file")


def _serialize(model: onnx.ModelProto, tensors: Iterable[onnx.TensorProto]) -> Serialized:
    """Give the bytes of `SerializeToString` a tensor at a time; that takes thrice the memory."""
    values = [(t.ByteSize(), map(onnx.TensorProto.SerializeToString, [t])) for t in tensors]
    return _around(model, "graph", [_around(model.graph, "initializer", values)])


def _around(message: Any, name: str, values: Iterable[Serialized]) -> Serialized:
    """Serialize a message, with one field's values given."""
    number, fields = message.DESCRIPTOR.fields_by_name[name].number, message.ListFields()
    before = type(message)(**{f.name: value for f, value in fields if f.number < number})
    after = type(message)(**{f.name: value for f, value in fields if f.number > number})
    total = before.ByteSize() + after.ByteSize()
    parts: list[Iterable[bytes]] = [[before.SerializeToString()]]
    for size, pieces in values:
        header = _varint(number << 3 | 2) + _varint(size)
        total += len(header) + size
        parts += [[header], pieces]
    return total, itertools.chain(*parts, [after.SerializeToString()])


def _varint(number: int) -> bytes:
    return UInt64Value(value=number).SerializeToString()[1:] or b"\0"


def _save_with_data(model: onnx.ModelProto, path: Path) -> Path:
    data, places, offset, checksum = [], {}, 0, 0
    for tensor in model.graph.initializer:
        if len(raw := tensor.raw_data) >= _SMALLEST_EXTERNAL:
            data += [raw, padding := bytes(-len(raw) % _ALIGNMENT)]
            places[tensor.name] = {"offset": offset, "length": len(raw)}
            offset, checksum = offset + len(raw) + len(padding), zlib.crc32(raw, checksum)
    # New weights get a new name, so the old model stays whole until it is replaced.
    data_path = path.with_name(f"{path.name}.{checksum:08x}.data")
    earlier = set(path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.data"))

    def stored(tensor: onnx.TensorProto) -> onnx.TensorProto:
        if place := places.get(tensor.name):
            tensor = onnx.TensorProto(
                name=tensor.name, dims=tensor.dims, data_type=tensor.data_type
            )
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": data_path.name, **place}.items():
                tensor.external_data.add(key=key, value=str(value))
        return tensor

    write_atomically(data_path, data)
    try:
        write_atomically(path, _serialize(model, map(stored, model.graph.initializer))[1])
    except OSError:
        if data_path not in earlier:
            data_path.unlink()
        raise
    for stale in earlier - {data_path}:
        stale.unlink()
    return data_path
