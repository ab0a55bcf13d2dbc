"""The OpenCV beside us, if there is one."""

import time
from collections.abc import Callable
from typing import Any

from ortops.errors import ConversionError

cv2: Any
try:
    import cv2
except ImportError:
    cv2 = None

_OpenCvError: Any = cv2.error if cv2 else Exception

# Taken before `install` replaces any. Programs list the Halide constant, which OpenCV 5 dropped.
NAMES: dict[str, Any] = {"DNN_BACKEND_HALIDE": 1, **vars(cv2.dnn)} if cv2 else {}
ticks: Callable[[], int] = cv2.getTickCount if cv2 else time.perf_counter_ns


class error(ConversionError, _OpenCvError):  # type: ignore[misc]
    """A net or a call was refused. `except cv2.error` catches it too."""


def native(name: str) -> Any:
    """Return what OpenCV's own `cv2.dnn` has under this name."""
    if name not in NAMES or name.startswith("__"):
        lacking = "cv2.dnn has none either" if cv2 else "OpenCV, which may have it, is missing"
        raise AttributeError(f"ortops.dnn has no attribute {name!r}; {lacking}")
    return NAMES[name]


def thread_limit() -> int:
    """Return what `cv2.setNumThreads` allows, or 0 for as many as there are cores."""
    return cv2.getNumThreads() if cv2 and cv2.getNumThreads() < cv2.getNumberOfCPUs() else 0
