"""Build and launch kernels, and give them memory."""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array, empty_like

_FLAGS = cl.mem_flags
_build_lock = threading.Lock()


class Kernel:
    """The kernel in `<name>.cl`, built with the given macros. Safe to launch from any thread."""

    def __init__(self, context: cl.Context, device: cl.Device, name: str, **macros: object) -> None:
        options = ["-w", *(f"-D{macro}={value}" for macro, value in macros.items())]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")  # to match NumPy exactly
        folder = files("ortops.kernels.opencl")
        source = "".join((folder / f"{part}.cl").read_text() for part in ("common", name))
        with _build_lock, _without_remarks(device):
            try:
                program = cl.Program(context, source).build([*options, "-DPORTABLE=0"], [device])
            except cl.Error:  # a compiler without Clang's extensions
                program = cl.Program(context, source).build([*options, "-DPORTABLE=1"], [device])
        self._kernel = cl.Kernel(program, name)
        self._lock = threading.Lock()
        self._typed = False

    def __call__(self, *arguments: Any, wait_for: Sequence[cl.Event]) -> cl.Event:
        """Takes a queue, the global and local sizes, then the arguments, with structs as bytes."""
        with self._lock:  # arguments are the kernel object's state until it is enqueued
            if not self._typed:  # or PyOpenCL takes 10 us to recognise each struct, every time
                types = [np.void if isinstance(value, bytes) else None for value in arguments[3:]]
                self._kernel.set_scalar_arg_dtypes(types)
                self._typed = True
            return self._kernel(*arguments, wait_for=wait_for)


def _without_remarks(device: cl.Device) -> AbstractContextManager[object]:
    """Some compilers remark on every kernel even under `-w`, which PyOpenCL makes a warning."""
    if device.platform.name == "Portable Computing Language":  # the filter is not thread-safe
        return nullcontext()
    return warnings.catch_warnings(action="ignore", category=cl.CompilerWarning)


cached_kernel = lru_cache(maxsize=256)(Kernel)


class Launch(NamedTuple):
    """A kernel with everything but its queue and its leading arguments."""

    kernel: Kernel
    groups: int
    group_size: int
    constants: tuple[Any, ...] = ()

    def __call__(
        self, queue: cl.CommandQueue, *arguments: Any, wait_for: Sequence[cl.Event] = ()
    ) -> cl.Event:
        sizes = (self.groups * self.group_size,), (self.group_size,)
        return self.kernel(queue, *sizes, *arguments, *self.constants, wait_for=wait_for)


def group_limit(device: cl.Device) -> int:
    """The largest work group that we launch."""
    return min(256, device.max_work_group_size)


def new_array(
    queue: cl.CommandQueue, shape: tuple[int, ...], dtype: np.dtype[Any], allocator: Any
) -> Array:
    """An empty array, made from a template in a third of the time that `Array(...)` takes."""
    template = _template(queue.context, queue.device, shape, dtype)
    array: Array = empty_like(template, queue, allocator)
    return array


@lru_cache(maxsize=1024)
def _template(
    context: cl.Context, device: cl.Device, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Array:
    _check_fits(device, math.prod(shape) * dtype.itemsize)
    return Array(context, shape, dtype, data=cl.Buffer(context, _FLAGS.READ_ONLY, 1))


def read_from_host(queue: cl.CommandQueue, array: NDArray[Any]) -> cl.Buffer:
    """A buffer of a C-contiguous array. A CPU device reads the array in place."""
    _check_fits(queue.device, array.nbytes)
    return cl.Buffer(queue.context, _FLAGS.READ_ONLY | _FLAGS.USE_HOST_PTR, hostbuf=_bytes(array))


def write_to_host(
    queue: cl.CommandQueue, array: NDArray[Any], launch: Callable[[cl.Buffer], cl.Event]
) -> None:
    """Let a kernel fill a C-contiguous array, in place on a CPU device, and wait for it."""
    _check_fits(queue.device, array.nbytes)
    data = _bytes(array)
    buffer = cl.Buffer(queue.context, _FLAGS.WRITE_ONLY | _FLAGS.USE_HOST_PTR, hostbuf=data)
    try:
        launch(buffer)
        cl.enqueue_copy(queue, data, buffer)  # copies nothing if the device wrote in place
    except BaseException:
        queue.finish()  # after Ctrl-C, the kernel must not outlive the memory that it uses
        raise


def _check_fits(device: cl.Device, nbytes: int) -> None:
    if nbytes > device.max_mem_alloc_size:
        raise ValueError(
            f"an array of {nbytes} bytes is over the limit of {device.max_mem_alloc_size} "
            f"for one buffer on {device.name}"
        )


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ndarray(array.nbytes, np.uint8, array)
