"""Reorg, permute and PriorBox: arrays in, arrays out, on NumPy or OpenCL."""

from ortops.kernels.backends import Backend, DeviceInfo, check_backend, default_queue, devices
from ortops.kernels.movement import permute, reorg
from ortops.kernels.opencl.loading import OpenCLUnavailableError
from ortops.kernels.priors import prior_box, prior_sizes

__all__ = [
    "Backend",
    "DeviceInfo",
    "OpenCLUnavailableError",
    "check_backend",
    "default_queue",
    "devices",
    "permute",
    "prior_box",
    "prior_sizes",
    "reorg",
]
