"""PriorBox on an OpenCL device."""

import math
import struct
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ortops.kernels.opencl import runtime
from ortops.kernels.opencl.packing import pack_divisor
from ortops.kernels.prior_grid import Floats, PriorGrid


def to_host(queue: cl.CommandQueue, priors: PriorGrid, result: Floats) -> None:
    launch = _prepare(queue.context, queue.device, priors)
    runtime.write_to_host(queue, result, lambda buffer: launch(queue, buffer))


def on_device(queue: cl.CommandQueue, priors: PriorGrid, allocator: Any) -> Array:
    result = runtime.new_array(queue, (1, 2, 4 * priors.total), np.dtype(np.float32), allocator)
    result.add_event(_prepare(queue.context, queue.device, priors)(queue, result.base_data))
    return result


@lru_cache(maxsize=256)
def _prepare(context: cl.Context, device: cl.Device, priors: PriorGrid) -> runtime.Launch:
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    boxes = cl.Buffer(context, flags, hostbuf=np.array(priors.boxes, np.float32))
    parameters = (
        struct.pack("8f", *priors.variance, *priors.step, *priors.image)
        + pack_divisor(len(priors.boxes))
        + pack_divisor(priors.cells[0])
        + struct.pack("2I", priors.total, priors.clip)
    )
    group_size = runtime.group_limit(device)
    kernel = runtime.cached_kernel(context, device, "prior_box")
    return runtime.Launch(
        kernel, math.ceil(priors.total / group_size), group_size, (boxes, parameters)
    )
