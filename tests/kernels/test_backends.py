"""Choosing a backend and a device, also where OpenCL is absent, broken or unsafe."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from ortops import kernels
from ortops.kernels import backends

PRELUDE = """
import os, sys
import numpy as np
from ortops import kernels

def auto_works():
    x = np.arange(1_000_000).reshape(1000, 1000)
    assert all((kernels.permute(x, (1, 0)) == x.T).all() for _ in range(4))

def refusal():
    try:
        kernels.permute(np.eye(2), (1, 0), backend="opencl")
    except kernels.OpenCLUnavailableError as error:
        return error
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_unknown_backend_is_named():
    for call in (
        lambda: kernels.check_backend("cuda"),
        lambda: kernels.permute(np.eye(2), (1, 0), backend="cuda"),
        lambda: kernels.prior_box((1, 1), (8, 8), 4, backend="cuda"),
    ):
        with pytest.raises(ValueError, match="'cuda'"):
            call()


def test_small_or_single_jobs_never_import_pyopencl():
    run("""
        for _ in range(20):
            kernels.reorg(np.zeros((1, 64, 38, 38), np.float32), 2)
            kernels.prior_box((38, 38), (300, 300), 30, 60, [2, 3])
        kernels.permute(np.zeros((1000, 1000)), (1, 0))
        kernels.check_backend("auto")
        assert "pyopencl" not in sys.modules
    """)


@pytest.mark.parametrize("faster", ["numpy", "opencl"])
def test_auto_keeps_to_the_faster_backend(monkeypatch, faster):
    clock, ran = [0], []

    def runner(name):
        first_call_compiles = 1000 * (name == "opencl" and name not in ran)
        clock[0] += (1 if name == faster else 3) + first_call_compiles
        ran.append(name)

    monkeypatch.setattr(backends, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(backends, "_queue", lambda prefer: None)
    for _ in range(200):
        backends.on_host("auto", faster, 10**7, lambda: runner("numpy"), lambda _: runner("opencl"))
    assert ran[3:8] == [faster] * 5
    assert ran.count(faster) >= 195


def test_without_pyopencl():
    output = run("""
        sys.modules["pyopencl"] = None
        auto_works()
        print(kernels.devices(), refusal())
    """)
    assert output.startswith("[]") and "pip install pyopencl" in output


def test_without_a_driver():
    output = run("""
        import pyopencl as cl
        def no_platform():
            raise cl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")
        cl.get_platforms = no_platform
        auto_works()
        print(kernels.devices(), refusal())
    """)
    assert output.startswith("[]") and "pocl-opencl-icd" in output


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("os.environ['PYOPENCL_BUILD_OPTIONS'] = '-Dsquares=+'", "BUILD_PROGRAM_FAILURE"),
        ("runtime.Launch.__call__ = lambda *arguments: None", "wrong results"),
    ],
    ids=["builds nothing", "runs nothing"],
)
def test_with_a_broken_driver(queue, fault, problem):
    output = run(f"""
        from ortops.kernels.opencl import runtime
        {fault}
        auto_works()
        assert all(device.problem for device in kernels.devices())
        print(refusal())
    """)
    assert "pocl-opencl-icd" in output and problem in output


def test_the_default_device_is_listed_as_working(queue):
    working = [device.name for device in kernels.devices() if device.problem is None]
    assert queue.device.name.strip() in working


def test_the_environment_chooses_the_device(queue, monkeypatch):
    monkeypatch.setenv("ORTOPS_DEVICE", queue.device.name.strip().swapcase()[1:])
    assert kernels.default_queue() is queue
    monkeypatch.setenv("ORTOPS_DEVICE", "abacus")
    with pytest.raises(kernels.OpenCLUnavailableError, match="'abacus' matches none") as refusal:
        kernels.check_backend("opencl")
    assert queue.device.name.strip() in str(refusal.value)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_takes_numpy(queue):
    output = run("""
        import signal
        assert refusal() is None
        auto_works()
        if os.fork() == 0:
            signal.alarm(30)
            auto_works()
            print(refusal())
            sys.exit()
        assert os.wait()[1] == 0
        assert refusal() is None
    """)
    assert "forked" in output
