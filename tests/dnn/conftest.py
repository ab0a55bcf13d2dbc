import cv2
import numpy as np
import pytest
from nets import PICTURE

from ortops.dnn import building, sessions, source


@pytest.fixture(scope="session")
def picture():
    return cv2.imread(str(PICTURE))


@pytest.fixture(scope="session")
def same():
    """Compare a result with OpenCV 4's: in types and shapes exactly, in values closely."""

    def check(got, want, tolerance=2e-3):
        assert type(got) is type(want)
        if isinstance(want, tuple):
            for pair in zip(got, want, strict=True):
                check(*pair, tolerance)
        elif isinstance(want, np.ndarray):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            slack = tolerance * (want.dtype.kind == "f")
            np.testing.assert_allclose(got, want, rtol=slack, atol=slack)
        else:
            assert got == (pytest.approx(want, abs=tolerance) if type(want) is float else want)

    return check


@pytest.fixture(autouse=True)
def no_earlier_loads():
    sessions.kept.items.clear()
    source._tables.items.clear()


@pytest.fixture
def conversions(monkeypatch):
    """The input shapes of every conversion."""
    made, convert = [], building._convert
    monkeypatch.setattr(
        building, "_convert", lambda *args: made.append(args[1].pattern) or convert(*args)
    )
    return made
