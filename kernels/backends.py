"""Which backend runs a call. PyOpenCL is imported only once it is needed."""

from __future__ import annotations

import ctypes
import math
import os
import sys
from collections.abc import Callable, Hashable
from functools import lru_cache
from time import perf_counter
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

if TYPE_CHECKING:
    from pyopencl import CommandQueue

Backend = Literal["auto", "numpy", "opencl"]

# Below this many bytes, NumPy is done in about the time that OpenCL takes to start a kernel.
SMALL = 384 * 1024
# Loading OpenCL is slow, so `auto` waits until larger jobs have taken NumPy this many seconds.
PATIENCE = 0.05

_NAMES = get_args(Backend)
# The calls on which `auto` tries the backend that is behind: in pairs, as the first runs cold.
_TRIALS = frozenset(first + i for first in (1, 8, 32, 128, 512, 2048) for i in (0, 1))
_forked = False
_seconds_in_numpy = 0.0


class OpenCLUnavailableError(RuntimeError):
    """OpenCL was asked for and cannot work here. The message says what to do."""


class DeviceInfo(NamedTuple):
    """An OpenCL device. `problem` is None if it built and ran a trial kernel."""

    name: str
    platform: str
    kind: str
    problem: str | None


def devices() -> list[DeviceInfo]:
    """Every OpenCL device, each tried with a small kernel. Empty if none can be listed."""
    try:
        load_opencl()
        from ortops.kernels.opencl import discovery

        return discovery.survey()
    except OpenCLUnavailableError:
        return []


def default_queue() -> CommandQueue:
    """The queue of `backend="opencl"`: a GPU if one works, unless ORTOPS_DEVICE names another."""
    return _queue(prefer="GPU")


def check_backend(name: str) -> None:
    """Raise ValueError for an unknown name, OpenCLUnavailableError if "opencl" cannot work."""
    check_name(name)
    if name == "opencl":
        default_queue()


def check_name(name: str, *, resident: bool = False) -> None:
    """Check a backend's name, and that it can reach the data if that is on a device."""
    if name not in _NAMES:
        raise ValueError(f"backend must be 'auto', 'numpy' or 'opencl', not {name!r}")
    if resident:
        if name == "numpy":
            raise ValueError("backend 'numpy' cannot work on an OpenCL device's arrays")
        load_opencl()


def load_opencl() -> None:
    """Import PyOpenCL, unless it is unsafe or impossible to use it."""
    if _forked:
        raise OpenCLUnavailableError(
            "OpenCL would hang in this process, which was forked from one that had loaded it. "
            "Use backend='auto', or multiprocessing's 'spawn' start method."
        )
    try:
        import pyopencl  # noqa: F401
    except Exception as error:  # a broken install fails in more ways than ImportError
        raise OpenCLUnavailableError(
            f"PyOpenCL cannot be imported ({error}). Install it with `pip install pyopencl`."
        ) from error


def on_host(
    backend: Backend,
    job: Hashable,
    nbytes: int,
    with_numpy: Callable[[], None],
    with_opencl: Callable[[CommandQueue], None],
) -> None:
    """Do a host-to-host job. `auto` times both ways as the job recurs, and keeps to the faster."""
    global _seconds_in_numpy
    if backend == "opencl":
        with_opencl(default_queue())
    elif backend == "numpy" or nbytes < SMALL:
        with_numpy()
    elif _seconds_in_numpy < PATIENCE and "pyopencl" not in sys.modules:
        _seconds_in_numpy += _timed(with_numpy)
    else:
        # A CPU device works on host memory in place; a GPU would need two transfers.
        _race(job).run(with_numpy, lambda: with_opencl(_queue(prefer="CPU")))


class _Race:
    """The best time of each backend on one job. Threads may lose an update, which is harmless."""

    numpy = opencl = math.inf
    calls = 0
    opencl_failed = False

    def run(self, with_numpy: Callable[[], None], with_opencl: Callable[[], None]) -> None:
        opencl_ahead, trial = self.opencl < self.numpy, self.calls in _TRIALS
        self.calls += 1
        if opencl_ahead != trial and not self.opencl_failed:
            try:
                self.opencl = min(self.opencl, _timed(with_opencl))
                return
            except Exception:  # whatever is wrong with OpenCL, NumPy gives the same result
                self.opencl_failed = True
        self.numpy = min(self.numpy, _timed(with_numpy))


def _timed(call: Callable[[], None]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


@lru_cache(maxsize=1024)
def _race(job: Hashable) -> _Race:
    return _Race()


def _queue(prefer: str) -> CommandQueue:
    load_opencl()
    from ortops.kernels.opencl import discovery

    return discovery.choose(os.environ.get("ORTOPS_DEVICE", ""), prefer)


def _note_fork() -> None:
    # A driver's threads do not survive a fork, and the child would wait for them for ever.
    global _forked
    _forked = "pyopencl" in sys.modules
    if _forked:  # NVIDIA's driver even crashes if the child frees a context, so leak our caches
        ours = [module for name, module in sys.modules.items() if "ortops.kernels.opencl" in name]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([dict(vars(module)) for module in ours]))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
