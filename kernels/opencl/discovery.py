"""Choose among the OpenCL devices that work. A listed device may still fail to build a kernel."""

import threading
from functools import cache

import pyopencl as cl

from ortops.kernels.opencl import trial
from ortops.kernels.opencl.loading import OpenCLUnavailableError

_NONE_WORKS = (
    "No OpenCL device works here. Install your GPU's OpenCL driver, or PoCL for the CPU (Debian "
    "and Ubuntu: `apt install pocl-opencl-icd`; conda: `conda install -c conda-forge pocl`)."
)
_lock = threading.Lock()  # so that all threads share one trial and one context


def try_all() -> list[tuple[str, str, str, str | None]]:
    """The name, platform, kind and problem of every device."""
    with _lock:
        return [
            (*_describe(device), trial.verdict(index).problem)
            for index, device in enumerate(_listed())
        ]


@cache
def choose(wanted: str, prefer: str) -> cl.CommandQueue:
    """A queue on a working device whose description contains `wanted`, of a preferred kind."""
    with _lock:
        devices = _listed()
        labels = ["{} ({}, {})".format(*_describe(device)) for device in devices]
        matches = [index for index, label in enumerate(labels) if wanted.lower() in label.lower()]
        if devices and not matches:
            raise OpenCLUnavailableError(
                f"ORTOPS_DEVICE={wanted!r} matches none of: {'; '.join(labels)}"
            )
        problems = []
        for index in sorted(matches, key=lambda index: _kind(devices[index]) != prefer):
            if (problem := trial.verdict(index).problem) is None:
                return _queue_on(devices[index])
            problems.append(f"{labels[index]}: {problem}")
        raise OpenCLUnavailableError("\n".join([_NONE_WORKS, *problems]))


def _listed() -> list[cl.Device]:
    first = trial.verdict(0)
    if not first.safe_to_list:
        raise OpenCLUnavailableError(f"{_NONE_WORKS}\nListing the devices failed: {first.problem}")
    return trial.list_devices()


@cache
def _queue_on(device: cl.Device) -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([device]))


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.CPU:
        return "CPU"
    return "GPU" if device.type & cl.device_type.GPU else "accelerator"


def _describe(device: cl.Device) -> tuple[str, str, str]:
    return device.name.strip(), device.platform.name.strip(), _kind(device)
