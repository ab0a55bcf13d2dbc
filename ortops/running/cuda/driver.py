"""The calls of NVIDIA's driver that ONNX Runtime does not offer: pinned memory, streams, graphs.

The driver is part of every machine with such a GPU, so this needs no package.
"""

import copy
import ctypes
import functools
import math
import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt

_NON_BLOCKING, _NO_TIMING, _RELAXED_CAPTURE, _HOST_NODE = 1, 2, 2, 3
_spare_streams: defaultdict[int, list[c_void_p]] = defaultdict(list)


class CudaError(RuntimeError):
    pass


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise CudaError("there is no NVIDIA driver") from error


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        _library().cuGetErrorString(status, byref(text := c_char_p()))
        raise CudaError(f"{name}: {(text.value or b'failed').decode()}")


def _new(name: str, *arguments: object) -> c_void_p:
    _call(name, byref(handle := c_void_p()), *arguments)
    return handle


def gpu_names() -> list[str]:
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count := c_int()))
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for index, name in enumerate(names):
        _call("cuDeviceGetName", name, len(name), index)
    return [name.value.decode() for name in names]


class Context:
    """A GPU's primary context, which ONNX Runtime uses too. A thread enters it to make calls."""

    def __init__(self, index: int) -> None:
        self.index, self.process = index, os.getpid()
        self._handle = _new("cuDevicePrimaryCtxRetain", index)

    def __enter__(self) -> None:
        if os.getpid() != self.process:
            raise CudaError("a forked process cannot use its parent's GPU")
        _call("cuCtxPushCurrent_v2", self._handle)

    def __exit__(self, *_: object) -> None:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def create(self, owner: object, make: str, free: str, *arguments: object) -> c_void_p:
        """Make something that lives as long as its owner."""
        handle = _new(make, *arguments)
        weakref.finalize(owner, self._free, free, handle).atexit = False
        return handle

    def _free(self, name: str, handle: c_void_p) -> None:
        if os.getpid() == self.process:  # a forked child cannot use its parent's context
            with self:
                _call(name, handle)


class Buffer:
    """A tensor's place in the GPU's memory."""

    _CALLS = "cuMemAlloc_v2", "cuMemFree_v2"

    def __init__(self, context: Context, shape: Sequence[int], dtype: npt.DTypeLike) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        size = c_size_t(max(self.nbytes, 1))
        self.address = context.create(self, *self._CALLS, size).value or 0

    def view(self, shape: Sequence[int]) -> "Buffer":
        """The start of this buffer as another tensor, valid while this lives."""
        other = copy.copy(self)
        other.shape, other.nbytes = tuple(shape), math.prod(shape) * self.dtype.itemsize
        return other

    def row(self, index: int) -> "Buffer":
        """One picture's part, as a batch of one."""
        other = self.view((1, *self.shape[1:]))
        other.address += index * other.nbytes
        return other


class PinnedBuffer(Buffer):
    """Host memory that the GPU reads and writes directly. `array` is valid while this lives."""

    _CALLS = "cuMemAllocHost_v2", "cuMemFreeHost"

    def __init__(self, context: Context, shape: Sequence[int], dtype: npt.DTypeLike) -> None:
        super().__init__(context, shape, dtype)
        memory = (ctypes.c_byte * self.nbytes).from_address(self.address)
        self.array: npt.NDArray[Any] = np.frombuffer(memoryview(memory), self.dtype).reshape(
            self.shape
        )


class Event:
    def __init__(self, context: Context) -> None:
        self.handle = context.create(self, "cuEventCreate", "cuEventDestroy_v2", _NO_TIMING)

    def synchronize(self) -> None:
        _call("cuEventSynchronize", self.handle)


class Graph:
    """Recorded work, which one call launches again."""

    def __init__(self, context: Context, recording: c_void_p) -> None:
        _call("cuGraphGetNodes", recording, None, byref(count := c_size_t()))
        _call("cuGraphGetNodes", recording, nodes := (c_void_p * count.value)(), byref(count))
        for node in map(c_void_p, nodes):
            _call("cuGraphNodeGetType", node, byref(kind := c_int()))
            # A run ends with a callback that frees the host's copies of kernel arguments.
            # Every launch reads those again, so they have to stay.
            if kind.value == _HOST_NODE:
                _call("cuGraphDestroyNode", node)
        self.handle = context.create(
            self, "cuGraphInstantiateWithFlags", "cuGraphExecDestroy", recording, c_size_t(0)
        )


class Stream:
    """A queue of work for the GPU. Only `synchronize` and `download` wait for it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        # A session may outlive this by a moment, so streams are used again and never destroyed.
        spare = _spare_streams[context.index]
        try:
            self.handle = spare.pop()
        except IndexError:
            self.handle = _new("cuStreamCreate", _NON_BLOCKING)
        weakref.finalize(self, spare.append, self.handle)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        _call("cuMemcpyAsync", c_void_p(target), c_void_p(source), c_size_t(nbytes), self.handle)

    def download(self, buffer: Buffer) -> npt.NDArray[Any]:
        array = np.empty(buffer.shape, buffer.dtype)
        self.copy(array.ctypes.data, buffer.address, buffer.nbytes)
        self.synchronize()
        return array

    def spoil(self, buffer: Buffer) -> None:
        """Set every bit, which makes floats NaN."""
        _call(
            "cuMemsetD8Async", c_void_p(buffer.address), 0xFF, c_size_t(buffer.nbytes), self.handle
        )

    def record(self, event: Event) -> None:
        _call("cuEventRecord", event.handle, self.handle)

    def wait(self, event: Event) -> None:
        _call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def launch(self, graph: Graph) -> None:
        _call("cuGraphLaunch", graph.handle, self.handle)

    def synchronize(self) -> None:
        _call("cuStreamSynchronize", self.handle)

    def capture(self, enqueue: Callable[[], object]) -> Graph:
        """Record what `enqueue` puts on this stream, without running it."""
        _call("cuStreamBeginCapture_v2", self.handle, _RELAXED_CAPTURE)
        try:
            enqueue()
        finally:
            _call("cuStreamEndCapture", self.handle, byref(recording := c_void_p()))
        try:
            return Graph(self.context, recording)
        finally:
            _call("cuGraphDestroy", recording)
