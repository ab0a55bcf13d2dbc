import os

import numpy as np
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


@pytest.fixture(scope="session")
def opencv_net():
    """Reads a prototxt's text with OpenCV 4."""
    dnn = pytest.importorskip("cv2").dnn
    if not hasattr(dnn, "readNetFromCaffe"):
        pytest.skip("OpenCV 5 cannot read Caffe's files")
    return lambda text: dnn.readNetFromCaffe(np.frombuffer(text.encode(), np.uint8))
