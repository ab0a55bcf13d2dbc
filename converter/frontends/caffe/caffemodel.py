"""Take layer names and blobs from a .caffemodel. Forks clash on every other field."""

import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ortops.converter.frontends.caffe import binary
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
        "gradient": (6, "bytes"),
        "shape": (7, "Shape"),
        "doubles": (8, "bytes"),
        "raw_type": (10, "int32"),
        "raw": (12, "bytes"),
    },
    "Shape": {"dim": (1, "int64")},
    "C3DBlob": {"width": (5, "int32")},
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
    return binary.message_classes(_SCHEMA)


def read_layers(data: bytes, file: str) -> dict[str, list[StoredBlob]]:
    if data.startswith(b"\x89HDF"):
        return _read_hdf5(data, file)
    net = binary.parse(_messages()["Net"], data, file)
    layers = [*net.layers, *net.v1, *(v0 for v1 in net.v1 for v0 in v1.v0)]
    return {
        decode(layer.name[-1]): [_stored(blob) for blob in layer.blobs]
        for layer in layers
        if layer.name and layer.blobs
    }


def read_blob(data: bytes, file: str) -> Array:
    """Read a file that holds a single blob, such as a mean .binaryproto."""
    return _stored(binary.parse(_messages()["Blob"], data, file)).values()


def _stored(blob: Any) -> StoredBlob:
    legacy = (*blob.legacy1, *blob.legacy2, *blob.legacy3, *blob.legacy4)
    # C3D 1.0 has a fifth size where Caffe has the values, and those in the gradient's place.
    odd = blob.gradient and not blob.floats
    if odd and (width := _messages()["C3DBlob"].FromString(blob.SerializeToString()).width):
        return StoredBlob((*legacy, *width), lambda: _array(blob.gradient, "<f4"))
    shape = tuple(size for part in blob.shape for size in part.dim)
    return StoredBlob(shape or legacy, lambda: _values(blob))


def _array(chunks: Iterable[bytes], dtype: str) -> Array:
    data = b"".join(chunks)
    return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)


def _values(blob: Any) -> Array:
    raw_type = _RAW_TYPES.get(blob.raw_type[-1]) if blob.raw_type else None
    for chunks, dtype in ((blob.floats, "<f4"), (blob.doubles, "<f8"), (blob.raw, raw_type)):
        if chunks and dtype:
            return _array(chunks, dtype)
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
