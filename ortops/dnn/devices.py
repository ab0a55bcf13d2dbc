"""From OpenCV's backend and target to a device, and the way to convert for it."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

import onnxruntime as ort

from ortops import kernels
from ortops.core.layer_table import LayerTable
from ortops.errors import DeviceError
from ortops.ops import extensions
from ortops.running.devices import Device, choose_device
from ortops.session import InferenceSession

# By the values of cv2.dnn's DNN_BACKEND_* and DNN_TARGET_* constants.
_OWN_BACKENDS = (0, 3)  # DEFAULT, OPENCV
_CUDA_BACKEND = 5
_OTHER_BACKENDS = {2: "OpenVINO", 8: "CANN"}
_CPU_TARGETS = (0, 10)  # CPU, CPU_FP16
_OPENCL_TARGETS = (1, 2)  # OPENCL, OPENCL_FP16
_CUDA_TARGETS = {6: "float32", 7: "float16"}


@dataclass(frozen=True)
class Placement:
    device: Device = Device()  # noqa: RUF009  (it is frozen)
    tune: Any = "cpu"
    precision: Any = "float32"
    backend: kernels.Backend = "auto"


class _Provider(Device):
    """An execution provider that `ortops.load` does not offer. `kind` is its name."""

    def open(self, model: Any, options: Any = None, backend: Any = "auto", **_: object) -> Any:
        return InferenceSession(model, options, [self.kind, "CPUExecutionProvider"])


def choose(table: LayerTable, backend: int, target: int) -> Placement:
    """Return the nearest to what was asked for. Like OpenCV, warn and take the CPU if need be."""
    if backend in _OWN_BACKENDS and target in _CPU_TARGETS:
        return Placement()
    reason = "ONNX Runtime has no provider for them"
    if backend == _CUDA_BACKEND or target in _CUDA_TARGETS:
        try:
            return Placement(choose_device("cuda"), "gpu", _CUDA_TARGETS.get(target, "float32"))
        except DeviceError as problem:
            reason = str(problem)
    elif name := _OTHER_BACKENDS.get(backend):
        if (provider := f"{name}ExecutionProvider") in ort.get_available_providers():
            return Placement(_Provider(provider), None)
        reason = f"this ONNX Runtime lacks the {provider}"
    elif target in _OPENCL_TARGETS:
        reason = "only Reorg and PriorBox run on OpenCL, and the net has neither"
        if any(row.type.lower() in ("reorg", "priorbox") for row in table.rows):
            reason = "OpenCL cannot run the kernels here ('ortops devices' says why)"
            with contextlib.suppress(kernels.OpenCLUnavailableError):
                kernels.check_backend("opencl")
                if extensions.installed():
                    return Placement(tune=None, backend="opencl")
    text = f"running on the CPU in the place of backend {backend} and target {target}: {reason}"
    warnings.warn(text, RuntimeWarning, stacklevel=4)
    return Placement()
