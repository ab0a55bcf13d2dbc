import os

import pytest

from ortops import kernels


@pytest.fixture(scope="session")
def queue():
    try:
        return kernels.default_queue()
    except kernels.OpenCLUnavailableError as error:
        if os.environ.get("ORTOPS_REQUIRE_OPENCL") == "1":
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session", params=["numpy", "opencl"])
def backend(request):
    if request.param == "opencl":
        request.getfixturevalue("queue")
    return request.param
