"""Where a model can run. A device counts as there once it has computed a convolution."""

import contextlib
import functools
import io
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime as ort

from ortops.errors import DeviceError
from ortops.kernels import Backend
from ortops.running.cuda import driver
from ortops.session import InferenceSession, internal_options

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
}
_CUDA_LIBRARIES = 'pip install "onnxruntime-gpu[cuda,cudnn]"'
# Tensor cores work in NHWC. cuDNN's slower search starts later, and finds nothing faster.
_CUDA_OPTIONS = {"prefer_nhwc": 1, "cudnn_conv_algo_search": "HEURISTIC"}


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    index: int = 0

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.kind == "cuda" else self.kind

    @property
    def hardware(self) -> str:
        if self.kind == "cuda":
            return driver.gpu_names()[self.index]
        return _processor("model name") if self.kind == "cpu" else "the default adapter"

    @property
    def identity(self) -> list[str]:
        """For cache keys. ONNX Runtime lays out weights by the processor's instruction sets."""
        return [self.kind, self.hardware, _processor("flags|Features")]

    def open(
        self,
        model: Any,
        options: ort.SessionOptions | None = None,
        backend: Backend = "auto",
        **provider_options: object,
    ) -> InferenceSession:
        """Open a session that runs here, or raise. ONNX Runtime alone would take the CPU."""
        options, provider = options or internal_options(), _PROVIDERS[self.kind]
        providers: Any = [provider]
        if self.kind == "cuda":
            providers = [(provider, {"device_id": self.index, **_CUDA_OPTIONS, **provider_options})]
        elif self.kind == "webgpu":
            options.add_provider_for_devices(_webgpu_adapters()[:1], {})
            providers = None
        session = InferenceSession(model, options, providers, backend=backend, enable_fallback=0)
        if provider not in session.get_providers():
            raise DeviceError(f"ONNX Runtime could not start its {provider}")
        return session


def choose_device(name: str = "auto") -> Device:
    """Return the device of this name. "auto" is CUDA where that works, or else the CPU."""
    if name == "auto":
        return Device() if _problem_here(Device("cuda")) else Device("cuda")
    match = re.fullmatch(r"cpu|webgpu|cuda(?::([0-9]{1,4}))?", name if type(name) is str else "")
    if not match:
        raise ValueError(f"device must be auto, cpu, cuda, cuda:N or webgpu, not {name!r}")
    device = Device(name.partition(":")[0], int(match[1] or 0))
    if reason := problem(device):
        raise DeviceError(f"cannot run on {name}: {reason}")
    return device


def candidates() -> Iterator[Device]:
    """Every device worth listing, whether or not it works."""
    yield Device()
    count = 1
    with contextlib.suppress(driver.CudaError):
        count = len(driver.gpu_names())
    yield from (Device("cuda", index) for index in range(max(count, 1)))
    yield Device("webgpu")


def problem(device: Device) -> str | None:
    """Say why a device does not work, and what to install."""
    if reason := _problem_here(device):
        from ortops.installation import runtime_clash

        return runtime_clash() or reason
    return None


def _problem_here(device: Device) -> str | None:
    if device.kind == "cpu":
        return None
    if _first_user.get(device.kind, os.getpid()) != os.getpid():
        return "a forked process cannot use its parent's GPU; use multiprocessing's 'spawn'"
    return _try(device)


_first_user: dict[str, int] = {}  # the process that started each kind's driver


@functools.cache
def _try(device: Device) -> str | None:
    try:
        if device.kind == "cuda":
            _prepare_cuda(device.index)
        elif not _webgpu_adapters():
            raise DeviceError("WebGPU finds no adapter; on Linux, install libvulkan1")
    except (DeviceError, driver.CudaError) as error:
        return str(error)
    try:
        session = device.open(_trial_model())
        (y,) = session.run(None, dict.fromkeys("xw", np.ones((1, 1, 2, 2), np.float32)))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        advice = _CUDA_LIBRARIES if device.kind == "cuda" else "install the GPU's Vulkan driver"
        return f"{' '.join(str(error).split())}; {advice}"
    return None if y.item() == 4 else "it gives a wrong result"


def _prepare_cuda(index: int) -> None:
    if _PROVIDERS["cuda"] not in ort.get_available_providers():
        install = f"pip uninstall -y onnxruntime && {_CUDA_LIBRARIES}"
        raise DeviceError(f"this ONNX Runtime has no CUDA provider; {install}")
    _first_user["cuda"] = os.getpid()
    if index >= (count := len(driver.gpu_names())):
        raise DeviceError(f"NVIDIA's driver lists {count} GPUs, numbered from 0")
    ort.set_default_logger_severity(3)  # or it warns of a missing plugin for each session
    with contextlib.redirect_stdout(io.StringIO()) as said:
        ort.preload_dlls()  # those that pip has installed, which are on no search path
    if missing := re.findall(r"Failed to load (\S+):", said.getvalue()):
        raise DeviceError(f"{missing[0]} is missing; {_CUDA_LIBRARIES}")


@functools.cache
def _webgpu_adapters() -> list[Any]:
    def registered() -> list[Any]:
        return [each for each in ort.get_ep_devices() if each.ep_name == _PROVIDERS["webgpu"]]

    if not registered():
        try:
            import onnxruntime_ep_webgpu as plugin

            ort.register_execution_provider_library("ortops_webgpu", plugin.get_library_path())
        except Exception as error:  # it is missing, or too new for this ONNX Runtime
            install = "pip install -U onnxruntime-ep-webgpu"
            raise DeviceError(f"the WebGPU plugin does not load ({error}); {install}") from error
    _first_user["webgpu"] = os.getpid()
    return registered()


@functools.cache
def _processor(field: str) -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as listing:
        if found := re.search(rf"(?m)^(?:{field})\s*: (.*)", listing.read(8192)):
            return found[1]
    return platform.processor() or platform.machine()


def _trial_model() -> bytes:
    """y = Conv(x, w), as protobuf, since a warm start does not import onnx."""

    def field(number: int, *parts: bytes) -> bytes:
        return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)

    def value(name: bytes, side: int) -> bytes:
        shape = field(2, *(field(1, bytes([8, size])) for size in (1, 1, side, side)))
        return field(1, name) + field(2, field(1, b"\x08\x01", shape))

    node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"Conv"))
    ends = field(11, value(b"x", 2)), field(11, value(b"w", 2)), field(12, value(b"y", 1))
    return b"\x08\x08" + field(7, node, field(2, b"trial"), *ends) + field(8, b"\x10\x12")
