"""Keeps exceptions out of onnxruntime-extensions, where any one aborts the process.

`contain` holds a kernel's exception back, and `Run` raises it once ONNX Runtime has returned.
"""

from __future__ import annotations

import importlib
import logging
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ortops.ops.op import Array, Op
from ortops.ops.state import state

if TYPE_CHECKING:
    from ortops.kernels import Backend

T = TypeVar("T")

EXIT_WAIT_SECONDS = 10
# The signals whose handlers commonly raise: Ctrl-C, shutdown and timeouts.
SIGNALS = [int(s) for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM")]
# The `signal` module without its conversions to enums, which would take most of a small run.
_signal = importlib.import_module("_signal")


class Output:
    """Answers the extensions' `.flatten().tolist()` with the array, so it is copied in bulk."""

    __slots__ = ("_array", "shape")

    def __init__(self, array: Array, dtype: np.dtype[Any]) -> None:
        # The extensions copy raw memory, whatever its layout and type.
        self._array = np.asarray(array, dtype, order="C")
        self.shape = self._array.shape

    def flatten(self) -> Self:
        return self

    def tolist(self) -> Array:
        return self._array


def contain(op: Op) -> Callable[..., tuple[Output, ...]]:
    """The op's kernel as the extensions call it. On failure its outputs are empty."""
    dtypes = [np.dtype(name) for name in op.outputs]
    integers = [name for name, kind in op.attributes.items() if kind == "int64"]
    empty = tuple(Output(np.empty(0), dtype) for dtype in dtypes)

    def call(*inputs: Array, **attributes: Any) -> tuple[Output, ...]:
        run = state.run.get()
        if run and run.error is not None:
            return empty
        try:
            for name in integers:
                attributes[name] = int(attributes[name])
            kernel = state.layers.get(op.domain, op).kernel
            results = kernel(run.backend if run else state.default_backend, *inputs, **attributes)
            return tuple(map(Output, results, dtypes))
        except BaseException as error:
            if run:
                run.error = error
            else:
                # A plain session can only report the node that chokes on the empty result.
                logging.getLogger("ortops").error("%s failed: %r", op.name, error)
            return empty

    return call


class Run:
    """One call into a session that has Python ops."""

    __slots__ = ("_signals", "backend", "error")

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.error: BaseException | None = None
        self._signals: list[int] = []

    def call(self, function: Callable[..., T], *args: object, **kwargs: object) -> T:
        # A signal handler may run in the extensions' dispatcher, beyond any `try` of ours.
        handlers = {}
        token = state.run.set(self)
        try:
            state.running.add(self)
            if state.exiting:
                raise RuntimeError("Python ops cannot run while the interpreter is exiting")
            if threading.get_ident() == threading.main_thread().ident:
                for number in SIGNALS:
                    if callable(handler := _signal.getsignal(number)):
                        handlers[number] = handler
                        _signal.signal(number, self._postpone)
            try:
                result = function(*args, **kwargs)
            except Exception:
                if self.error is None:
                    raise
            if self.error is not None:
                raise self.error
            return result
        finally:
            self.error = None  # Its traceback holds this frame, and with it the inputs.
            state.running.discard(self)
            state.run.reset(token)
            for number, handler in handlers.items():
                _signal.signal(number, handler)
            for number in self._signals:
                handlers[number](number, None)

    def _postpone(self, number: int, _frame: FrameType | None) -> None:
        self._signals.append(number)


def finish_runs() -> None:
    """At exit the extensions drop their dispatcher: refuse new runs and let current ones end."""
    state.exiting = True
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while state.running and time.monotonic() < deadline:
        time.sleep(0.001)
