import ctypes
from collections import defaultdict

import numpy as np
import pytest

import ortops
from ortops.running import devices
from ortops.running.cuda import driver, recording
from ortops.session import internal_options


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTOPS_CACHE", "on")
    monkeypatch.setenv("ORTOPS_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder


class HostDriver:
    """NVIDIA's driver, played by the host. All work is done as it is enqueued."""

    def __init__(self):
        self.memory = {}

    def __call__(self, name, *arguments):
        if name.startswith("cuMemAlloc"):
            block = np.full(arguments[1].value, 0xFF, np.uint8)  # NaN, for what is never written
            self.memory[block.ctypes.data] = block
            arguments[0]._obj.value = block.ctypes.data
        elif name == "cuMemsetD8Async":
            ctypes.memset(*arguments[:3])
        elif name == "cuMemcpyAsync":
            ctypes.memmove(*arguments[:3])


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Let the CUDA engine run on the CPU."""

    def open_on_cpu(self, model, options=None, backend="auto", **provider_options):
        own = internal_options()
        if options and "user_compute_stream" in provider_options:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
        return ortops.InferenceSession(model, options or own, backend=backend)

    monkeypatch.setattr(driver, "_call", HostDriver())
    monkeypatch.setattr(driver, "gpu_names", lambda: ["host"])
    monkeypatch.setattr(driver, "_spare_streams", defaultdict(list))
    monkeypatch.setattr(
        driver.Context, "create", lambda _, owner, make, free, *rest: driver._new(make, *rest)
    )
    monkeypatch.setattr(driver.Stream, "capture", lambda _, enqueue: enqueue)
    monkeypatch.setattr(driver.Stream, "launch", lambda _, graph: graph())
    monkeypatch.setattr(recording, "_MEMORY", "cpu")
    monkeypatch.setattr(devices, "_try", lambda device: None)
    monkeypatch.setattr(devices.Device, "open", open_on_cpu)


@pytest.fixture(params=["pretend", "cuda"])
def cuda(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_cuda")
    elif reason := devices.problem(devices.Device("cuda")):
        pytest.skip(reason)
    return "cuda"
