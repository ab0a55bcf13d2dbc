"""Copy a layout on an OpenCL device."""

import math
import struct
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from ortops.kernels import tiling
from ortops.kernels.layout import Layout
from ortops.kernels.opencl import gather_cpu, gather_gpu, packing, runtime

_ALIGNMENT = 16  # of the widest load, in bytes


def host_to_host(
    queue: cl.CommandQueue, layout: Layout, source: NDArray[Any], target: NDArray[Any]
) -> None:
    """Fill `target` with the bytes that `layout` visits in `source`. Both are C-contiguous."""
    if target.nbytes:
        _run(queue, _prepare(queue.context, queue.device, layout, 0), source, target)


def warm_up(queue: cl.CommandQueue, layout: Layout, nbytes: int) -> None:
    """Copy one tile of scratch memory, since a driver may compile at the first launch."""
    launch = _prepare(queue.context, queue.device, layout, 0)._replace(groups=1)
    _run(queue, launch, np.empty(nbytes, np.uint8), np.empty(nbytes, np.uint8))


def _run(
    queue: cl.CommandQueue, launch: runtime.Launch, source: NDArray[Any], target: NDArray[Any]
) -> None:
    # A CPU kernel reads at any alignment, and other devices get an aligned copy.
    buffer, offset = runtime.read_from_host(queue, source), bytes(8)
    runtime.write_to_host(queue, target, lambda out: launch(queue, buffer, offset, out))


def on_device(layout: Layout, source: Array, shape: tuple[int, ...]) -> Array:
    """Enqueue the copy on the array's own queue, into memory from its own allocator."""
    queue, memory = source.queue, source.base_data
    if queue is None:
        raise ValueError("the PyOpenCL array has no queue: give it one with `with_queue`")
    result = runtime.new_array(queue, shape, source.dtype, source.allocator)
    if memory is None or not result.nbytes:
        return result
    context, address = queue.context, source.offset
    if isinstance(memory, cl.MemoryObjectHolder):
        if memory.context != context:
            raise ValueError("the PyOpenCL array's buffer and queue are of different contexts")
    else:
        address += memory.svm_ptr
    launch = _prepare(context, queue.device, layout, address % _ALIGNMENT)
    offset = struct.pack("q", source.offset)
    result.add_event(launch(queue, memory, offset, result.base_data, wait_for=source.events))
    return result


@lru_cache(maxsize=1024)
def _prepare(
    context: cl.Context, device: cl.Device, layout: Layout, address: int
) -> runtime.Launch:
    word = math.gcd(8, address, layout[-1].length, *(axis.stride for axis in layout[:-1]))
    axes = tiling.in_words(layout, word)
    if _is_cpu(device):
        plan = gather_cpu.plan(axes, word)
    else:
        limits = runtime.group_limit(device), device.local_mem_size
        plan = gather_gpu.plan(axes, word, address // word, *limits)
    macros = {**plan.macros, "WORD": packing.WORD_TYPES[word]}
    kernel = runtime.cached_kernel(context, device, plan.kernel, **macros)
    return runtime.Launch(kernel, plan.tiles, plan.group_size, (plan.parameters,))


def _is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)
