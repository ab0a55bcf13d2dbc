"""The OpenCV beside us, if there is one."""

import contextlib
import functools
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from ortops.errors import ConversionError

Function = TypeVar("Function", bound=Callable[..., Any])

cv2: Any
try:
    import cv2
except ImportError:
    cv2 = None

_OpenCvError: Any = cv2.error if cv2 else Exception
_LAYOUTS = ("UNKNOWN", "ND", "NCHW", "NCDHW", "NHWC", "NDHWC", "PLANAR")

# OpenCV 5 has dropped the first, and moved the others out of `cv2.dnn`.
LOST_CONSTANTS = {"DNN_BACKEND_HALIDE": 1} | {f"DNN_LAYOUT_{n}": i for i, n in enumerate(_LAYOUTS)}
# Taken before `install` replaces any.
NAMES: dict[str, Any] = LOST_CONSTANTS | vars(cv2.dnn) if cv2 else {}
ticks: Callable[[], int] = cv2.getTickCount if cv2 else time.perf_counter_ns

# Values of cv2.Error.
UNSPECIFIED, BAD_ARGUMENT, NOT_QUANTIZED, BAD_SIZE = -2, -5, -6, -201
NOT_FOUND, PARSING, NOT_IMPLEMENTED, ASSERTION = -204, -212, -213, -215


class error(ConversionError, _OpenCvError):  # type: ignore[misc]
    """A net or a call was refused. `except cv2.error` catches it too."""

    # OpenCV keeps its fields on the class, where they tell of its own latest error.
    func, file, line = "", __file__, -1

    def __init__(self, *causes: str, code: int = UNSPECIFIED) -> None:
        super().__init__(*causes)
        self.code = code
        self.err = self.msg = str(self)


@contextlib.contextmanager
def refusals_as_errors(code: int = UNSPECIFIED) -> Iterator[None]:
    try:
        yield
    except error:
        raise
    except ConversionError as refusal:
        raise error(*refusal.args, code=code) from refusal


def native(name: str) -> Any:
    """Return what OpenCV's own `cv2.dnn` has under this name."""
    if name not in NAMES or name.startswith("__"):
        lacking = "cv2.dnn has none either" if cv2 else "OpenCV, which may have it, is missing"
        raise AttributeError(f"ortops.dnn has no attribute {name!r}; {lacking}")
    return NAMES[name]


def passes_for_native() -> Any:
    """A `__class__` that makes `isinstance` take our object for its namesake in OpenCV.

    A true subclass is unsafe: OpenCV frees its instances wrongly, and corrupts the heap.
    """

    def pretended(self: object) -> Any:
        ours = type(self).__module__.startswith("ortops.")  # a program's subclass is itself
        return NAMES.get(type(self).__name__, type(self)) if ours else type(self)

    return property(pretended)


def none_is_default(method: Function) -> Function:
    """OpenCV's bindings take None for an optional argument that is left out."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        if all(value is not None for value in (*args, *kwargs.values())):
            return method(*args, **kwargs)
        bound = inspect.signature(method).bind(*args, **kwargs)
        for name, parameter in bound.signature.parameters.items():
            if bound.arguments.get(name) is None and parameter.default is not parameter.empty:
                bound.arguments[name] = parameter.default
        return method(*bound.args, **bound.kwargs)

    return cast("Function", call)


def is_umat(value: object) -> bool:
    return cv2 is not None and isinstance(value, cv2.UMat)


def on_host(value: Any) -> Any:
    return value.get() if is_umat(value) else value


def thread_limit() -> int:
    """Return what `cv2.setNumThreads` allows, or 0 for as many as there are cores."""
    return cv2.getNumThreads() if cv2 and cv2.getNumThreads() < cv2.getNumberOfCPUs() else 0
