"""Write files without losing any.

The one rule: we replace only a writable, regular file that the user named as an output and that
is not an input. We replace it atomically, and delete nothing.
"""

from __future__ import annotations

import contextlib
import errno
import filecmp
import hashlib
import itertools
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ortops.errors import ConversionError

if TYPE_CHECKING:
    import onnx

PROTOBUF_LIMIT = 2**31 - 1
_SMALLEST_EXTERNAL = 1024  # bytes; shape inference must be able to read shorter tensors
_PAGE = 2**16  # large tensors start on one, so that any system can map them

StrPath = str | os.PathLike[str]
Serialized = tuple[int, Iterable[bytes]]  # a length, and the pieces that make it up
Content = Iterable[bytes] | Callable[[Path], object]  # pieces, or what writes them to a path


class Writer:
    """Writes the outputs of one job, and protects its `inputs` under any of their names."""

    def __init__(self, inputs: Iterable[StrPath] = ()) -> None:
        self._inputs = {_identity(path) for path in inputs if os.path.exists(path)}

    def check(self, path: StrPath) -> None:
        """Raise unless a path that the user named may be written. Call it before long work."""
        if os.path.isdir(path) or not os.path.basename(path):
            raise OSError(f"cannot write {path}: it is a folder, not a regular file")
        if _is_descriptor(Path(path)) or (os.path.exists(path) and not os.path.isfile(path)):
            raise OSError(f"cannot write {path}: it is not a regular file")
        if not os.path.exists(path):
            if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
                raise FileNotFoundError(errno.ENOENT, "No such folder", os.fspath(path))
        elif _identity(path) in self._inputs:
            raise ConversionError(f"{path} is one of the inputs; write to another file")
        # A rename ignores the file's permissions, and so does `access` for root.
        elif not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
            raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))

    def write(self, path: StrPath, content: Content, *, named: bool = True) -> Path:
        """Write a file atomically, and return where it is.

        `named` says that the user chose the path. One that we derived replaces nothing: if
        `a.png` holds something else, the file becomes `a-2.png`.
        """
        if named:
            self.check(path)
        target = Path(os.path.realpath(path) if named else path)
        draft = target.with_name(f".{target.stem[:40]}.{os.urandom(4).hex()}{target.suffix[:9]}")
        try:
            with draft.open("xb") as file:
                if named and target.exists():
                    shutil.copymode(target, draft)
                if callable(content):
                    content(draft)
                else:
                    file.writelines(content)
                    file.flush()
                os.fsync(file.fileno())
            if not named:
                return _move_to_free_name(draft, target)
            draft.replace(target)
            return Path(path)
        except OSError as error:
            if error.filename not in (None, os.fspath(draft)):
                raise
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _identity(path: StrPath) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _is_descriptor(path: Path) -> bool:
    """Whether this is /dev/stdout or the like, which may lead on to a file that nobody named."""
    for _ in range(40):  # The system's own limit on a chain of links.
        folder = Path(os.path.realpath(path.parent))
        if folder.name == "fd" and folder.parts[1] in ("dev", "proc"):
            return True
        if not path.is_symlink():
            return False
        path = folder / path.readlink()
    return True


def _move_to_free_name(draft: Path, wanted: Path) -> Path:
    path = wanted
    for number in itertools.count(2):
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            if path.is_file() and filecmp.cmp(path, draft, shallow=False):
                return path
            path = wanted.with_stem(f"{wanted.stem}-{number}")
        else:
            break
    return draft.replace(path)


def save(model: onnx.ModelProto, path: StrPath, *, inputs: Iterable[StrPath] = ()) -> list[Path]:
    """Write a model atomically, and return its files.

    Past 2 GiB the weights go to a second one, `<path>.<checksum>.data`. Neither `inputs` nor a
    file that the model was converted from is replaced.
    """
    writer = Writer(inputs)
    writer.check(path)
    path = Path(path)
    _protect_sources(model, path)
    size, pieces = _serialize(model, model.graph.initializer)
    if size > PROTOBUF_LIMIT:
        return [path, _save_with_data(model, path, writer)]
    return [writer.write(path, pieces)]


def _protect_sources(model: onnx.ModelProto, path: Path) -> None:
    """A model knows its sources by content: one digest for each role, or a list of them."""
    recorded = (json.loads(p.value) for p in model.metadata_props if p.key == "ortops.sources")
    size = path.stat().st_size if path.exists() else None
    roles = {
        digest["sha256"]: role
        for role, digests in next(recorded, {}).items()
        for digest in (digests if isinstance(digests, list) else [digests])
        if digest["bytes"] == size
    }
    if roles and (role := roles.get(hashlib.sha256(path.read_bytes()).hexdigest())):
        raise ConversionError(f"{path} is the model's {role}; write to another file")


def _serialize(model: onnx.ModelProto, tensors: Iterable[onnx.TensorProto]) -> Serialized:
    """Give the bytes of `SerializeToString` a tensor at a time; that takes thrice the memory."""
    values = [(t.ByteSize(), map(type(t).SerializeToString, [t])) for t in tensors]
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
    from google.protobuf.wrappers_pb2 import UInt64Value  # Slow, and pictures do without it.

    return UInt64Value(value=number).SerializeToString()[1:] or b"\0"


class SplitModel:
    """A model as two files: first take its weights, then the rest, which says where they lie."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._places: dict[str, dict[str, int]] = {}

    def weights(self) -> Iterator[bytes]:
        offset = 0
        for tensor in self._model.graph.initializer:
            if len(raw := tensor.raw_data) >= _SMALLEST_EXTERNAL:
                padding = bytes(-offset % (_PAGE if len(raw) > 16 * _PAGE else 64))
                self._places[tensor.name] = {"offset": offset + len(padding), "length": len(raw)}
                offset += len(padding) + len(raw)
                yield from (padding, raw)

    def rest(self, weights_name: str) -> Iterable[bytes]:
        def stored(tensor: onnx.TensorProto) -> onnx.TensorProto:
            if place := self._places.get(tensor.name):
                tensor = type(tensor)(
                    name=tensor.name, dims=tensor.dims, data_type=tensor.data_type
                )
                tensor.data_location = tensor.EXTERNAL
                for key, value in {"location": weights_name, **place}.items():
                    tensor.external_data.add(key=key, value=str(value))
            return tensor

        return _serialize(self._model, map(stored, self._model.graph.initializer))[1]


def _save_with_data(model: onnx.ModelProto, path: Path, writer: Writer) -> Path:
    split, checksum = SplitModel(model), 0
    for piece in split.weights():
        checksum = zlib.crc32(piece, checksum)
    # New weights get a new name. The old ones stay: a copy of the old model may need them.
    earlier = set(path.parent.glob("*.data"))
    data_path = writer.write(f"{path}.{checksum:08x}.data", split.weights(), named=False)
    try:
        writer.write(path, split.rest(data_path.name))
    except OSError:
        if data_path not in earlier:
            data_path.unlink()
        raise
    return data_path
