"""ONNX Runtime sessions that run the Python kernels."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import onnxruntime as ort

from ortops import kernels
from ortops.ops import DOMAIN, extensions
from ortops.ops.guard import Run
from ortops.ops.python_layer import layer_name
from ortops.ops.state import state
from ortops.ops.survey import Survey, survey

if TYPE_CHECKING:
    import onnx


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
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.fspath(folder))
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
            return Run(self.backend).call(method, self, *args, **kwargs)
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
        self._options = options = sess_options or ort.SessionOptions()
        source = _source(model)
        # What cannot be surveyed, such as ONNX Runtime's own format, may hold the ops.
        domains, exposed, texts = survey(source) or Survey({DOMAIN}, set(), [])
        if not all(text.isascii() for text in texts):  # The extensions abort on bad UTF-8.
            raise ValueError("the string attributes of a Python op must be ASCII")
        self._has_python_ops = bool(domains) and (domains != {DOMAIN} or extensions.installed())
        if self._has_python_ops:
            _register_domains(options, domains)
            if exposed:
                from ortops.ops.shield import shield  # It imports onnx, and is seldom needed.

                source = shield(source, exposed, options)
        with self._safe_options():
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
        with self._safe_options():
            super().set_providers(providers, provider_options)

    @contextlib.contextmanager
    def _safe_options(self) -> Iterator[None]:
        """Override two options while ONNX Runtime builds the session, which copies them."""
        options = self._options
        before = options.execution_mode, options.enable_mem_reuse
        if self._has_python_ops:
            # Kernels must run on the caller's thread, where they find their `Run`.
            options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
            # A result that outgrows a reused buffer would abort the process.
            options.enable_mem_reuse = False
        try:
            yield
        finally:
            options.execution_mode, options.enable_mem_reuse = before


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
    register(options)
    for domain in layers:
        if domain not in state.registered[options]:
            raise ValueError(
                f"the Python layer {layer_name(domain)!r} was defined after these session options "
                "were registered: use new options"
            )
