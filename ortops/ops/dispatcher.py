"""Calls the kernels for onnxruntime-extensions, where any exception aborts the process.

An exception, a kernel's or a signal handler's, is held back until ONNX Runtime has returned.
"""

import ctypes
import dis
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ortops.kernels import Backend
from ortops.ops.op import Array, Op, Reply
from ortops.ops.state import state

T = TypeVar("T")
Dispatcher = Callable[[int, list[Array], dict[str, Any]], Reply]

EXIT_WAIT_SECONDS = 10


def add_kernel(key: int, op: Op) -> None:
    """Run `op` when the extensions ask for `key`."""
    dtypes = [np.dtype(name) for name in op.outputs]
    integers = [name for name, kind in op.attributes.items() if kind == "int64"]

    def reply(results: tuple[Array, ...]) -> Reply:
        items: list[object] = [key]
        for result, dtype in zip(results, dtypes, strict=True):
            # The extensions expect a list. An array is copied in bulk, as raw memory.
            array = np.asarray(result, dtype, order="C")
            items += array.shape, array
        return tuple(items)

    def call(inputs: list[Array], attributes: dict[str, Any]) -> Reply:
        for name in integers:
            attributes[name] = int(attributes[name])
        kernel = state.layers.get(op.domain, op).kernel
        return reply(kernel(state.run.backend or state.default_backend, *inputs, **attributes))

    call.__name__ = op.name
    state.calls[key] = call, reply((np.empty(0),) * len(dtypes))


def dispatcher(other_ops: Dispatcher) -> Dispatcher:
    """The function for the extensions to call. An op that fails gets empty outputs."""

    # CPython runs signal handlers at a function's start, after a call and at a loop's end.
    # So there is no call and no loop here that is outside a `try`.
    def dispatch(key: int, inputs: list[Array], attributes: dict[str, Any]) -> Reply:
        if key not in state.calls:
            return other_ops(key, inputs, attributes)
        call, failure = state.calls[key]
        run = state.run
        if run.error is not None:
            return failure
        try:
            return call(inputs, attributes)
        except BaseException as error:
            if run.backend:
                run.error = error
                return failure
            # A plain session. If a second try works, the kernel was only interrupted.
            try:
                try:
                    reply = call(inputs, attributes)
                except BaseException:
                    import logging

                    logging.getLogger("ortops").error("%s failed: %r", call.__name__, error)
                    return failure
                (_,) = _raise_later(error)  # Not a call, after which it would be raised at once.
                return reply
            except BaseException:
                return failure

    # The first instruction is RESUME 0. With 2, as after `yield from`, it runs no handlers.
    code = bytearray(dispatch.__code__.co_code)
    code[2 * code[::2].index(dis.opmap["RESUME"]) + 1] = 2
    dispatch.__code__ = dispatch.__code__.replace(co_code=bytes(code))
    return dispatch


def _raise_later(error: BaseException) -> Iterator[object]:
    """Once this is iterated, the thread raises `error` where it would next handle a signal."""
    carrier = type("Interruption", (BaseException,), {"__new__": lambda _: error})
    thread = ctypes.c_ulong(threading.get_ident())
    return map(ctypes.pythonapi.PyThreadState_SetAsyncExc, [thread], [ctypes.py_object(carrier)])


def run_kernels_on(backend: Backend, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call a run method of a session that has Python ops, and raise what they held back."""
    run, token = state.run, object()
    outer = run.backend  # A user's op may run a session of its own.
    try:
        run.backend = backend
        state.running.add(token)
        if state.exiting:
            raise RuntimeError("Python ops cannot run while the interpreter is exiting")
        try:
            result = function(*args, **kwargs)
        except Exception:
            if run.error is None:
                raise
        if run.error is not None:
            raise run.error
        return result
    finally:
        run.backend, run.error = outer, None
        state.running.discard(token)


def finish_runs() -> None:
    """At exit the extensions drop their dispatcher: refuse new runs and let current ones end."""
    state.exiting = True
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while state.running and time.monotonic() < deadline:
        time.sleep(0.001)
