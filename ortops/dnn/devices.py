"""From OpenCV's backend and target to an execution provider and the kernels' backend."""

import contextlib
import warnings
from dataclasses import dataclass

import onnxruntime as ort

from ortops import kernels
from ortops.converter import Definition
from ortops.ops import extensions

CPU = "CPUExecutionProvider"

# By the values of cv2.dnn's DNN_BACKEND_* and DNN_TARGET_* constants.
_OWN_BACKENDS = (0, 3)  # DEFAULT, OPENCV
_CPU_TARGETS = (0, 10)  # CPU, CPU_FP16
_OPENCL_TARGETS = (1, 2)  # OPENCL, OPENCL_FP16
_BACKENDS = {2: "OpenVINO", 5: "CUDA", 8: "CANN"}
_TARGETS = {6: "CUDA", 7: "CUDA"}


@dataclass(frozen=True)
class Device:
    provider: str = CPU
    backend: kernels.Backend = "auto"


def choose(net: Definition, backend: int, target: int) -> Device:
    """Return the nearest to what was asked for, and warn if that leaves all to the CPU."""
    if backend in _OWN_BACKENDS and target in _CPU_TARGETS:
        return Device()
    reason = "ONNX Runtime has no provider for them"
    if name := _BACKENDS.get(backend) or _TARGETS.get(target):
        if (provider := f"{name}ExecutionProvider") in ort.get_available_providers():
            return Device(provider)
        reason = f"this ONNX Runtime lacks the {provider}"
    elif target in _OPENCL_TARGETS:
        reason = "only Reorg and PriorBox run on OpenCL, and the net has neither"
        if any(record.type.lower() in ("reorg", "priorbox") for record in net.layers):
            reason = "OpenCL cannot run the kernels here ('ortops devices' says why)"
            with contextlib.suppress(kernels.OpenCLUnavailableError):
                kernels.check_backend("opencl")
                if extensions.installed():
                    return Device(backend="opencl")
    text = f"running on the CPU in the place of backend {backend} and target {target}: {reason}"
    warnings.warn(text, RuntimeWarning, stacklevel=4)
    return Device()
