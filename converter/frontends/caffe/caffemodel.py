"""Take layer names and blobs from a .caffemodel. Forks clash on every other field."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from ortops.converter.graph import Array
from ortops.core.files import decode
from ortops.errors import ConversionError

# Every field is read as repeated. Packed numbers are declared as bytes, so NumPy can view them.
_SCHEMA = {
    "Net": {"v1": (2, "V1"), "layers": (100, "Layer")},
    "Layer": {"name": (1, "bytes"), "blobs": (7, "Blob")},
    "V1": {"v0": (1, "V0"), "name": (4, "bytes"), "blobs": (6, "Blob")},
    "V0": {"name": (1, "bytes"), "blobs": (50, "Blob")},
    "Blob": {
        **{f"legacy{number}": (number, "int32") for number in (1, 2, 3, 4)},
        "floats": (5, "bytes"),
        "shape": (7, "Shape"),
        "doubles": (8, "bytes"),
        "raw_type": (10, "int32"),
        "raw": (12, "bytes"),
    },
    "Shape": {"dim": (1, "int64")},
    "UnpackedBlob": {"floats": (5, "float"), "doubles": (8, "double")},
}
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


@dataclass(frozen=True)
class StoredBlob:
    """A blob whose values are decoded only if a layer asks for them."""

    shape: tuple[int, ...]
    load: Callable[[], Array]

    def values(self) -> Array:
        flat = self.load()
        if flat.size != math.prod(self.shape) or min(self.shape, default=0) < 0:
            raise ConversionError(
                f"the weights file is damaged: a blob of shape {list(self.shape)} "
                f"holds {flat.size:,} values"
            )
        return flat.astype(np.float32, copy=False).reshape(self.shape)


@cache
def _messages() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="ortops_caffemodel.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for key, (number, kind) in fields.items():
            field = message.field.add(name=key, number=number, label=kinds.LABEL_REPEATED)
            if kind in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])


def read_layers(data: bytes, file: str) -> dict[str, list[StoredBlob]]:
    if data.startswith(b"\x89HDF"):
        return _read_hdf5(data, file)
    net = _parse("Net", data, file)
    layers = [*net.layers, *net.v1, *(v0 for v1 in net.v1 for v0 in v1.v0)]
    return {
        decode(layer.name[-1]): [_stored(blob) for blob in layer.blobs]
        for layer in layers
        if layer.name and layer.blobs
    }


def read_blob(data: bytes, file: str) -> Array:
    """Read a file that holds a single blob, such as a mean .binaryproto."""
    return _stored(_parse("Blob", data, file)).values()


def _parse(message: str, data: bytes, file: str) -> Any:
    try:
        return _messages()[message].FromString(data)
    except DecodeError as error:
        raise ConversionError(
            f"{file}: it is truncated, or is not a Caffe binary ({len(data):,} bytes); "
            "download it again, and check that it is not a solver state or a Darknet file"
        ) from error


def _stored(blob: Any) -> StoredBlob:
    legacy = (*blob.legacy1, *blob.legacy2, *blob.legacy3, *blob.legacy4)
    shape = tuple(size for part in blob.shape for size in part.dim)
    return StoredBlob(shape or legacy, lambda: _values(blob))


def _values(blob: Any) -> Array:
    raw_type = _RAW_TYPES.get(blob.raw_type[-1]) if blob.raw_type else None
    for chunks, dtype in ((blob.floats, "<f4"), (blob.doubles, "<f8"), (blob.raw, raw_type)):
        if chunks and dtype:
            data = b"".join(chunks)
            return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)
    unpacked = _messages()["UnpackedBlob"].FromString(blob.SerializeToString())
    return np.array(unpacked.floats or unpacked.doubles)


def _read_hdf5(data: bytes, file: str) -> dict[str, list[StoredBlob]]:
    import h5py

    found: dict[str, dict[int, StoredBlob]] = {}

    def collect(path: str, item: Any) -> None:
        name, _, index = path.rpartition("/")
        # A dataset can point into other files; those are not the user's weights.
        if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
            blob = StoredBlob(item.shape, lambda: np.ravel(item[()]))
            found.setdefault(name, {})[int(index)] = blob

    try:
        h5py.File(io.BytesIO(data))["data"].visititems(collect)
    except (OSError, KeyError, ValueError, RuntimeError, AttributeError) as error:
        raise ConversionError(f"{file}: it is truncated, or not Caffe's HDF5: {error}") from error
    return {name: [blobs[index] for index in sorted(blobs)] for name, blobs in found.items()}
