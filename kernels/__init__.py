"""Reorg, permute and PriorBox: arrays in, arrays out, on NumPy or OpenCL."""

from ortops.kernels.backends import Backend, DeviceInfo, check_backend, devices
from ortops.kernels.movement import permute, reorg
from ortops.kernels.priors import prior_box, prior_sizes

__all__ = [
    "Backend",
    "DeviceInfo",
    "check_backend",
    "devices",
    "permute",
    "prior_box",
    "prior_sizes",
    "reorg",
]
