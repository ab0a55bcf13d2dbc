"""Which backend runs a call. PyOpenCL is imported only once it is needed."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from time import perf_counter
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from ortops.kernels.opencl.loading import OpenCLUnavailableError, load_opencl

if TYPE_CHECKING:
    from pyopencl import CommandQueue

Backend = Literal["auto", "numpy", "opencl"]

# Below this many bytes, NumPy is done in about the time that OpenCL takes to start a kernel.
SMALL = 384 * 1024
# Loading OpenCL slows other threads by about this many seconds, so NumPy first gets as many.
PATIENCE = 0.2

_NAMES = get_args(Backend)
_RECURRING = 0.001  # seconds of NumPy on one job that are worth a look at OpenCL
_FORGETTING = 1.05  # a best time grows by this with each call, so that one lucky call does not rule
# The calls on which `auto` tries the backend that is behind: in pairs, as the first runs cold.
_TRIALS = frozenset(first + i for first in (16, 64, 256, 1024) for i in (0, 1))
_seconds_in_numpy = 0.0
_warming_up = threading.Lock()


class HostJob(NamedTuple):
    """Work from host memory to host memory, and the ways to do it."""

    key: Hashable  # equal for jobs that take equally long
    nbytes: int
    with_numpy: Callable[[], None]
    with_opencl: Callable[[CommandQueue], None]
    warm_up: Callable[[CommandQueue], None]  # compiles the kernel, and touches no caller's array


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

        return [DeviceInfo(*fields) for fields in discovery.try_all()]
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


def on_host(backend: Backend, job: HostJob) -> None:
    """Do a job. `auto` times both ways as the job recurs, and keeps to the faster."""
    if backend == "opencl":
        job.with_opencl(default_queue())
    elif backend == "numpy" or job.nbytes < SMALL:
        job.with_numpy()
    else:
        _race(job.key).run(job)


class _Race:
    """Each backend's best recent time on one job. Threads may lose an update, harmlessly."""

    numpy = opencl = math.inf
    seconds_in_numpy = 0.0
    calls = 0  # since OpenCL became ready
    warm_up: threading.Thread | None = None
    ready = False

    def run(self, job: HostJob) -> None:
        global _seconds_in_numpy
        opencl_ahead, trial = self.opencl < self.numpy or self.calls < 2, self.calls in _TRIALS
        self.calls += self.ready
        if self.ready and opencl_ahead != trial:
            try:
                seconds = _timed(lambda: job.with_opencl(_host_queue()))
                self.opencl = min(self.opencl * _FORGETTING, seconds)
                return
            except Exception:  # whatever is wrong with OpenCL, NumPy gives the same result
                self.ready = False
        recurs = self.seconds_in_numpy >= _RECURRING
        if recurs and self.warm_up is None and _seconds_in_numpy >= PATIENCE:
            # No call waits for the driver. The exit does, as a compiler cannot be cut off safely.
            self.warm_up = threading.Thread(
                target=self._get_ready, args=[job.warm_up], daemon=False
            )
            with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
                self.warm_up.start()
        seconds = _timed(job.with_numpy)
        self.numpy = min(self.numpy * _FORGETTING, seconds)
        self.seconds_in_numpy += seconds
        _seconds_in_numpy += seconds

    def _get_ready(self, warm_up: Callable[[CommandQueue], None]) -> None:
        with _warming_up, contextlib.suppress(Exception):
            if threading.main_thread().is_alive():
                warm_up(_host_queue())
                self.ready = True


def _timed(call: Callable[[], None]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


@lru_cache(maxsize=1024)
def _race(key: Hashable) -> _Race:
    return _Race()


def _host_queue() -> CommandQueue:
    # A CPU device works on host memory in place; a GPU would need two transfers.
    return _queue(prefer="CPU")


def _queue(prefer: str) -> CommandQueue:
    load_opencl()
    from ortops.kernels.opencl import discovery

    return discovery.choose(os.environ.get("ORTOPS_DEVICE", ""), prefer)


if sys.platform != "win32":  # a child must not inherit half an import
    os.register_at_fork(
        before=_warming_up.acquire,
        after_in_parent=_warming_up.release,
        after_in_child=_warming_up.release,
    )
