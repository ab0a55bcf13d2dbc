"""ONNX Runtime sessions that run the Python kernels."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import onnxruntime as ort

from ortops import kernels
from ortops.ops import DOMAIN, extensions
from ortops.ops.dispatcher import run_kernels_on
from ortops.ops.python_layer import layer_name
from ortops.ops.python_nodes import PythonNodes
from ortops.ops.state import state

if TYPE_CHECKING:
    import onnx

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_HOST_PROVIDERS = {"CPUExecutionProvider", "AzureExecutionProvider"}
_native_sessions: WeakSet[object] = WeakSet()


def register(
    session_options: ort.SessionOptions | None = None, *, backend: kernels.Backend | None = None
) -> ort.SessionOptions:
    """Add the Python ops to the options (new ones by default), for `ort.InferenceSession`.

    `backend` becomes the backend of every such plain session in the process.
    """
    if backend is not None:
        _check_backend(backend)
    options = ort.SessionOptions() if session_options is None else session_options
    extensions.add_library(options)
    options.enable_mem_reuse = False  # A result that outgrew a reused buffer would abort.
    if backend is not None:
        state.default_backend = backend
    return options


def internal_options(
    threads: int = 0, folder: str | os.PathLike[str] | None = None
) -> ort.SessionOptions:
    """Options for our own sessions, which log nothing. `folder` holds any external data."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    if folder is not None:
        options.add_session_config_entry(_DATA_FOLDER, os.fspath(folder))
    return options


def _check_backend(backend: kernels.Backend) -> None:
    if backend in ("numpy", "opencl") and not extensions.installed():
        raise ImportError(extensions.MISSING, name=extensions.PACKAGE)
    kernels.check_backend(backend)


def _guarded(name: str) -> Callable[..., Any]:
    """A run method of ONNX Runtime's session that raises what a kernel raised."""
    method = getattr(ort.InferenceSession, name)

    @functools.wraps(method)
    def guarded(self: InferenceSession, *args: Any, **kwargs: Any) -> Any:
        if self._has_python_ops:
            return run_kernels_on(self.backend, method, self, *args, **kwargs)
        return method(self, *args, **kwargs)

    return guarded


class InferenceSession(ort.InferenceSession):  # type: ignore[misc]
    """ONNX Runtime's session with the Python ops registered, and safe from their failures.

    `model` is a path, a file's content or a ModelProto. `backend` is where the kernels run.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | onnx.ModelProto,
        sess_options: ort.SessionOptions | None = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        backend: kernels.Backend = "auto",
        **kwargs: Any,
    ) -> None:
        _check_backend(backend)
        self.backend = backend
        options = sess_options or ort.SessionOptions()
        source = self._prepare(_source(model), options, providers)
        super().__init__(source, options, providers, provider_options, **kwargs)

    run = _guarded("run")
    run_with_iobinding = _guarded("run_with_iobinding")
    run_with_ort_values = _guarded("run_with_ort_values")
    run_with_ortvaluevector = _guarded("run_with_ortvaluevector")

    def run_async(
        self,
        output_names: Any,
        input_feed: Any,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: ort.RunOptions | None = None,
    ) -> None:
        """Run on another thread, then call `callback(outputs, user_data, error_message)`."""
        if not self._has_python_ops:
            super().run_async(output_names, input_feed, callback, user_data, run_options)
            return

        # On a thread of ONNX Runtime's, a kernel could not tell which run it belongs to.
        def work(feed: dict[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except BaseException as error:
                outputs, message = [], f"{type(error).__name__}: {error}"
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=[dict(input_feed)], daemon=False).start()

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        source = self._model_path or self._model_bytes  # type: ignore[has-type]
        source = self._prepare(source, self._sess_options_initial, providers)
        if isinstance(source, bytes):
            self._model_path, self._model_bytes = None, source
        super().set_providers(providers, provider_options)

    def _create_inference_session(self, *args: Any, **kwargs: Any) -> None:
        """ONNX Runtime calls this at the start, and again when the providers change."""
        options = self._sess_options
        before = options.execution_mode, options.enable_mem_reuse
        if self._has_python_ops:
            # Kernels must run on the caller's thread, which holds their backend and their error.
            options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
            options.enable_mem_reuse = False
        try:
            super()._create_inference_session(*args, **kwargs)
        finally:
            options.execution_mode, options.enable_mem_reuse = before  # The session has a copy.
        _native_sessions.add(self._sess)

    def _prepare(
        self, source: str | bytes, options: ort.SessionOptions, providers: Any
    ) -> str | bytes:
        """Choose between kernels and bodies, and return the model as that needs it."""
        self._has_python_ops = False
        nodes = PythonNodes.of(source)
        if nodes is None or (nodes.domains <= {DOMAIN} and not extensions.installed()):
            return source
        bodies = self.backend == "auto" and prefers_bodies(options, providers)
        changed = bodies and nodes.use_bodies()
        if nodes.domains:
            self._has_python_ops = True
            nodes.check_attributes()
            _register_domains(options, nodes.domains)
            changed |= nodes.add_reshapes()
        elif options not in state.registered:
            return source  # With no kernels about, the bodies run as the file stands.
        if not changed:
            return source
        if isinstance(source, str) and any(t.data_location for t in nodes.model.graph.initializer):
            options.add_session_config_entry(_DATA_FOLDER, os.path.dirname(os.path.abspath(source)))
        content: bytes = nodes.model.SerializeToString()
        return content


def prefers_bodies(options: ort.SessionOptions, providers: Any) -> bool:
    """A kernel would pull a GPU's tensors to the host, and leave a saved model without bodies."""
    names = {entry if isinstance(entry, str) else entry[0] for entry in providers or ()}
    accelerators = (names - _HOST_PROVIDERS) & set(ort.get_available_providers())
    plug_ins = hasattr(options, "has_providers") and options.has_providers()
    return bool(accelerators or plug_ins or options.optimized_model_filepath)


def _source(model: str | os.PathLike[str] | bytes | onnx.ModelProto) -> str | bytes:
    if isinstance(model, str | bytes | os.PathLike):
        return os.fspath(model)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return model.SerializeToString()


def _register_domains(options: ort.SessionOptions, domains: set[str]) -> None:
    layers = sorted(domains - {DOMAIN})
    for domain in layers:
        if domain not in state.layers:
            raise ValueError(
                f"the model uses the Python layer {layer_name(domain)!r} ({domain}), which is not "
                "defined in this process: load the plugin that defines it first"
            )
    extensions.add_library(options)
    for domain in layers:
        if domain not in state.registered[options]:
            raise ValueError(
                f"the Python layer {layer_name(domain)!r} was defined after these session options "
                "were registered: use new options"
            )


def _keep_inherited_sessions() -> None:
    """A forked child lacks a session's threads, and freeing it would wait for them for ever."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_native_sessions)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited_sessions)
