import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from ortops import kernels
from ortops.ops import prior_box

PRELUDE = """
import numpy as np, onnxruntime as ort
from op_models import *
from ortops.session import InferenceSession, register

def failure(function, *args):
    try:
        function(*args)
    except BaseException as error:
        return error
    raise AssertionError("nothing was raised")
"""


@pytest.fixture(scope="session", params=["numpy", "opencl"])
def backend(request):
    try:
        kernels.check_backend(request.param)
    except RuntimeError as error:
        if os.environ.get("ORTOPS_REQUIRE_OPENCL") == "1":
            raise
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def calls(monkeypatch):
    """The (kernel, backend) of each call of a kernel, starting from an empty cache."""
    seen = []

    def spy(name):
        kernel = getattr(kernels, name)

        def counted(*args, **kwargs):
            seen.append((name, kwargs["backend"]))
            return kernel(*args, **kwargs)

        monkeypatch.setattr(kernels, name, counted)

    spy("reorg")
    spy("prior_box")
    monkeypatch.setattr(prior_box, "cache", prior_box.Cache(prior_box.CACHE_BYTES))
    return seen


@pytest.fixture
def child():
    """Runs code in a new process, which must end well."""

    def run(code, prelude=PRELUDE):
        done = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            cwd=Path(__file__).parent,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
