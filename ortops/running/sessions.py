"""Sessions by way of the cache.

For the CPU, the entry is the graph as ONNX Runtime has optimised it, with its weights in a file
that is mapped into memory. Opening that spares the work of optimising.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort

from ortops.core.files import File
from ortops.kernels import Backend
from ortops.ops import DOMAIN
from ortops.running import cache
from ortops.running.devices import Device
from ortops.session import InferenceSession, internal_options

NewOptions = Callable[[], ort.SessionOptions]

_OPTIMISED, _PLAIN, _SPILLED = "optimised.onnx", "model.onnx", "model.data"
_KEEP_PLAIN = "keep plain"  # marks a model whose optimised form ONNX Runtime cannot read back
_LEFT_OUT = "optimization.disable_specified_optimizers"
_NATIVE = {"", "com.microsoft"}
_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"


def has_external_data(model: Any) -> bool:
    return any(tensor.data_location for tensor in model.graph.initializer)


def find_session(
    key: cache.Key,
    device: Device,
    new_options: NewOptions = internal_options,
    backend: Backend = "auto",
) -> tuple[InferenceSession, dict[str, Any]] | None:
    """Open what `store_session` has kept under this key, and return it with its notes."""
    if (entry := cache.find(key)) is None:
        return None
    options, path = new_options(), entry.folder / _PLAIN
    if not path.exists():
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        path = entry.folder / _OPTIMISED
    try:
        return device.open(path, options, backend), entry.notes
    except Exception:  # ONNX Runtime's errors share no narrower base
        if path.exists():  # so it was not evicted a moment ago
            cache.store(key.with_parts(_KEEP_PLAIN))
        return None


def store_session(
    key: cache.Key,
    model: Any,
    device: Device,
    new_options: NewOptions = internal_options,
    backend: Backend = "auto",
    *,
    notes: Mapping[str, Any] | None = None,
    files_read: Iterable[File] = (),
) -> InferenceSession:
    """Open an `onnx.ModelProto`, and keep it if there is a cache. The key must cover the device."""
    sessions = []

    def write(folder: Path) -> None:
        nonlocal model
        domains = {opset.domain for opset in model.opset_import} - _NATIVE
        # An optimised graph holds the bodies of our ops, and cannot hold a Python layer.
        has_python = domains - ({DOMAIN} if backend == "auto" else set())
        if device.kind != "cpu" or has_python or cache.find(key.with_parts(_KEEP_PLAIN)):
            (folder / _PLAIN).write_bytes(model.SerializeToString())
            return
        if mapped := os.name == "posix":  # where a mapped file can be deleted
            model = _spill(model, folder)
        options = new_options()
        options.optimized_model_filepath = str(folder / _OPTIMISED)
        options.add_session_config_entry(_WEIGHTS_FILE, "weights")
        # It gives values in a Loop the names of others outside, which only matters in a file.
        options.add_session_config_entry(_LEFT_OUT, "GatherSliceToSplitFusion")
        try:
            sessions.append(device.open(model, options, backend))
        except Exception as error:  # a full disk; any other cause will show again
            sessions.append(device.open(model, new_options(), backend))
            raise OSError("the optimised model was not written") from error
        for name in (_PLAIN, _SPILLED) * mapped:
            (folder / name).unlink()

    if not has_external_data(model):
        cache.store(key, write, notes, files_read)
    return sessions[0] if sessions else device.open(model, new_options(), backend)


def _spill(model: Any, folder: Path) -> Path:
    """ONNX Runtime maps weights that lie in a file. From bytes it would hold three copies."""
    from ortops.saving import SplitModel

    split = SplitModel(model)
    with (folder / _SPILLED).open("wb") as file:
        file.writelines(split.weights())
    (folder / _PLAIN).write_bytes(b"".join(split.rest(_SPILLED)))
    return folder / _PLAIN
