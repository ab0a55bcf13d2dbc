"""Read the weights in a PyTorch trainer's checkpoint, without PyTorch and without running it."""

import io
import pickle
import re
import struct
import zipfile
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Self

import ml_dtypes
import numpy as np

from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.weights import Default, Supplied, Weights, fit
from ortops.converter.graph import Array
from ortops.core.files import File
from ortops.errors import ConversionError

_ZIP, _LEGACY = b"PK\x03\x04", b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # since PyTorch 1.6, and before
_STORAGES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}
_KEY = re.compile(r"(?:module\.)?(?:module_list|models)\.(\d{1,6})\.(?:(.+)\.)?(\w+)")
# Counters, and what heads hold: copies of the cfg's anchors, and the weights of losses.
_UNUSED = re.compile(r"num_batches_tracked|total_(ops|params)|anchor\w*|s_(c|r|id)")


def is_checkpoint(file: File) -> bool:
    return (head := file.read(32)).startswith(_ZIP) or _LEGACY in head


@dataclass
class _Storage:
    dtype: Any
    content: bytes = b""


@dataclass
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def rebuild(cls, storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> Self:
        return cls(storage, offset, shape, strides)

    def array(self) -> Array:
        """NumPy refuses a view that leaves its buffer."""
        size = np.dtype(self.storage.dtype).itemsize
        start, strides = size * self.offset, [size * stride for stride in self.strides]
        view: Array = np.ndarray(
            self.shape, self.storage.dtype, self.storage.content, start, strides
        )
        if view.nbytes > len(self.storage.content):
            raise ValueError("a tensor is larger than its storage")
        return np.ascontiguousarray(view, np.float32)


class _Opaque:
    """Stands for every other class and function that a pickle names, so that none is called."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    __setstate__ = __setitem__ = append = extend = __init__


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storages: dict[str, _Storage]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if name in _STORAGES:
            return name
        if name.startswith("_rebuild_tensor"):
            return lambda *arguments: _Tensor.rebuild(*arguments)
        if name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        # A class of its own each time, since a pickle can set attributes on what it is given.
        return type(name, (OrderedDict if name == "OrderedDict" else _Opaque,), {})

    def persistent_load(self, saved: Any) -> _Storage | None:
        if saved[0] != "storage":
            return None
        return self.storages.setdefault(saved[2], _Storage(_STORAGES[saved[1]]))


def _unpickle(file: File) -> Any:
    storages: dict[str, _Storage] = {}
    with file.open() as opened:
        stream: Any = opened
        if file.read(4) == _ZIP:
            with zipfile.ZipFile(stream) as archive:
                if sum(member.file_size for member in archive.infolist()) > 2 * file.size:
                    raise ValueError("it unpacks to more than twice its size")
                folder = archive.namelist()[0].partition("/")[0]
                saved = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), storages).load()
                for key, storage in storages.items():
                    storage.content = archive.read(f"{folder}/data/{key}")
            return saved
        # A magic number, a version and the platform come first, and the raw storages last.
        *_, saved, keys = (_Unpickler(stream, storages).load() for _ in range(5))
        for storage in map(storages.__getitem__, keys):
            length = struct.unpack("<q", stream.read(8))[0] * np.dtype(storage.dtype).itemsize
            storage.content = stream.read(min(length, file.size))
        return saved


def read_state(file: File) -> dict[str, Array]:
    """Return the tensors of a model's state dict that belong to numbered layers."""
    try:
        saved = _unpickle(file)
        for key in ("model", "state_dict"):
            saved = saved.get(key, saved) if isinstance(saved, dict) else saved
        entries = saved.items() if isinstance(saved, dict) else ()
        state = {key: tensor.array() for key, tensor in entries if _KEY.fullmatch(key)}
    except Exception as error:  # unpickling can raise anything
        raise ConversionError(
            f"{file.name}: this PyTorch checkpoint is truncated or damaged ({error!r:.80})"
        ) from error
    if not state:
        raise ConversionError(
            f"{file.name}: it holds no state dict of a net that was built from a cfg; "
            "save one with torch.save(model.state_dict(), path)"
        )
    return state


def _in_darknets_order(modules: Mapping[str, dict[str, Array]]) -> Iterator[Array]:
    """Batch normalization comes before the kernels, and a bias before its weights."""
    for module in sorted(modules.values(), key=lambda module: "running_mean" not in module):
        yield from (module[name] for name in sorted(module, key=lambda name: name != "bias"))


class CheckpointWeights(Weights):
    def __init__(
        self, file: File, state: Mapping[str, Array], layers: Sequence[Record], given: Supplied
    ) -> None:
        super().__init__(given)
        self.file, self.count = file, len(layers)
        self.modules: dict[int, dict[str, dict[str, Array]]] = defaultdict(dict)
        for match in filter(None, map(_KEY.fullmatch, state)):
            if not _UNUSED.fullmatch(match[3]):
                self.modules[int(match[1])].setdefault(match[2], {})[match[3]] = state[match[0]]
        self.blobs = {
            record: list(_in_darknets_order(self.modules.get(index, {})))
            for index, record in enumerate(layers)
        }

    def take(
        self, record: Record, index: int, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        if (given := self.from_user(record, index, shape)) is not None:
            return given
        if index >= len(self.blobs[record]):
            raise ConversionError(
                f"{self.file.name} has too few weights for it; "
                "check that the weights belong to this definition"
            )
        return fit(self.blobs[record][index], shape, self.file.name)

    def stored_shapes(self, record: Record) -> list[tuple[int, ...]]:
        return [blob.shape for blob in self.blobs[record]] or super().stored_shapes(record)

    def mismatch(self, layers: Sequence[Record]) -> str | None:
        if (last := max(self.modules, default=0)) < self.count:
            return None
        return f"{self.file.name}: it has weights for layer {last}, but the cfg has {self.count}"
