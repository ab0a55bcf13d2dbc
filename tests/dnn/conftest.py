import cv2
import numpy as np
import pytest
from nets import PICTURE

from ortops.dnn import sessions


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


@pytest.fixture
def conversions(monkeypatch):
    """The input shapes of every session that is made."""
    made, session = [], sessions.Plan._session
    monkeypatch.setattr(
        sessions.Plan, "_session", lambda plan, shapes: made.append(shapes) or session(plan, shapes)
    )
    return made
