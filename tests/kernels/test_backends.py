"""Choosing a backend and a device, also where OpenCL is absent, broken or unsafe."""

import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

from ortops import kernels
from ortops.kernels import backends

PRELUDE = """
import os, sys, threading
import numpy as np
from ortops import kernels

def settle():
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()

def auto_works():
    kernels.backends.PATIENCE = kernels.backends._RECURRING = 0
    x = np.arange(1_000_000).reshape(1000, 1000)
    for _ in range(4):
        assert (kernels.permute(x, (1, 0)) == x.T).all()
        settle()

def refusal():
    try:
        kernels.permute(np.eye(2), (1, 0), backend="opencl")
    except kernels.OpenCLUnavailableError as error:
        return error
"""
FAULTS = """
import os
import pyopencl as cl

def fail(*_):
    raise cl.LogicError("the driver failed")

def disable(*_):
    cl.Kernel.__call__ = lambda *_, wait_for: None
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


def test_pyopencl_is_imported_only_for_much_large_work():
    run("""
        kernels.backends.perf_counter = iter(np.arange(0, 1, 0.016)).__next__  # 16 ms a job
        for _ in range(100):
            kernels.reorg(np.zeros((1, 64, 38, 38), np.float32), 2)
            kernels.prior_box((38, 38), (300, 300), 30, 60, [2, 3])
        kernels.check_backend("auto")
        for loaded in False, True:
            for _ in range(10):
                kernels.permute(np.zeros((300, 300)), (1, 0))
            settle()
            assert ("pyopencl" in sys.modules) == loaded
    """)


@pytest.mark.parametrize("faster", ["numpy", "opencl"])
def test_auto_never_waits_for_opencl_and_keeps_to_the_faster_backend(monkeypatch, faster):
    clock, ran, compiled = [0], [], threading.Event()

    def runner(name):
        clock[0] += 1 if name == faster else 3
        ran.append(name)

    monkeypatch.setattr(backends, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(backends, "_seconds_in_numpy", 0)
    monkeypatch.setattr(backends, "_queue", lambda prefer: None)
    job = backends.HostJob(
        faster,
        10**7,
        lambda: runner("numpy"),
        lambda _: runner("opencl"),
        lambda _: compiled.wait(9),
    )
    for _ in range(20):
        backends.on_host("auto", job)
    compiled.set()
    backends._race(faster).warm_up.join()
    for _ in range(200):
        backends.on_host("auto", job)
    assert ran[:22] == ["numpy"] * 20 + ["opencl"] * 2
    assert ran[20:].count(faster) >= 194


def test_auto_comes_to_use_a_real_device(queue):
    run("""
        used, real = [], kernels.backends._host_queue
        kernels.backends._host_queue = lambda: used.append(threading.current_thread()) or real()
        auto_works()
        request = (200, 200), (800, 800), 30
        expected = kernels.prior_box(*request, backend="numpy")
        for _ in range(2):
            assert (kernels.prior_box(*request) == expected).all()
            settle()
        on_main = [thread is threading.main_thread() for thread in used]
        assert on_main[:3] == [False, True, True] and on_main[-2:] == [False, True]
    """)


def test_without_pyopencl():
    output = run("""
        sys.modules["pyopencl"] = None
        auto_works()
        print(kernels.devices(), refusal())
    """)
    assert output.startswith("[]") and "pip install pyopencl" in output


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("cl.get_platforms = fail", ""),
        ("cl.get_platforms = lambda: os._exit(77)", "Listing the devices failed: (exit status 77)"),
        ("cl.Program.build = fail", "the driver failed"),
        ("cl.Program.build = lambda *_: os._exit(77)", "exit status 77"),
        ("cl.Kernel.set_scalar_arg_dtypes = disable", "wrong results"),
    ],
    ids=["absent", "dies in listing", "builds nothing", "dies in building", "runs nothing"],
)
def test_with_a_broken_driver(queue, tmp_path, fault, problem):
    (tmp_path / "sitecustomize.py").write_text(FAULTS + fault)
    script = """
        auto_works()
        assert all(device.problem for device in kernels.devices())
        print(refusal())
    """
    output = run(script, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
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
