"""Find the OpenCL devices that work. A listed device may still fail to build any kernel."""

import contextlib
import threading
from functools import cache

import numpy as np
import pyopencl as cl

from ortops.kernels.backends import DeviceInfo, OpenCLUnavailableError
from ortops.kernels.opencl import runtime

_ADVICE = (
    "Install your GPU's OpenCL driver, or PoCL for the CPU (Debian and Ubuntu: "
    "`apt install pocl-opencl-icd`; conda: `conda install -c conda-forge pocl`)."
)
_lock = threading.Lock()


def survey() -> list[DeviceInfo]:
    """Try every device."""
    return [DeviceInfo(*_describe(device), _open(device)[1]) for device in _listed()]


@cache
def choose(wanted: str, prefer: str) -> cl.CommandQueue:
    """A queue on a working device whose description contains `wanted`, of a preferred kind."""
    labels = {device: "{} ({}, {})".format(*_describe(device)) for device in _listed()}
    matches = [device for device, label in labels.items() if wanted.lower() in label.lower()]
    if labels and not matches:
        raise OpenCLUnavailableError(
            f"ORTOPS_DEVICE={wanted!r} matches none of: {'; '.join(labels.values())}"
        )
    problems = ""
    for device in sorted(matches, key=lambda device: _kind(device) != prefer):
        queue, problem = _open(device)
        if queue is not None:
            return queue
        problems += f"\n{labels[device]}: {problem}"
    raise OpenCLUnavailableError(f"No OpenCL device works here. {_ADVICE}{problems}")


def _listed() -> list[cl.Device]:
    found: list[cl.Device] = []
    # Having no platform, or no device on one, is reported as an error.
    with _lock, contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return found


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.CPU:
        return "CPU"
    return "GPU" if device.type & cl.device_type.GPU else "accelerator"


def _describe(device: cl.Device) -> tuple[str, str, str]:
    return device.name.strip(), device.platform.name.strip(), _kind(device)


def _open(device: cl.Device) -> tuple[cl.CommandQueue | None, str | None]:
    with _lock:  # so that all threads get the same context
        return _try(device)


@cache
def _try(device: cl.Device) -> tuple[cl.CommandQueue | None, str | None]:
    """A queue on the device, or else what is wrong with it."""
    try:
        queue = cl.CommandQueue(cl.Context([device]))
        launch = runtime.Launch(runtime.Kernel(queue.context, device, "trial"), 8, 1)
        squares = np.zeros(8, np.uint32)
        runtime.write_to_host(queue, squares, lambda buffer: launch(queue, buffer))
    except Exception as error:
        return None, " ".join(str(error).split())
    if squares.tolist() != [i * i for i in range(8)]:
        return None, "a trial kernel gave wrong results"
    return queue, None
