"""Which backend runs a call."""

from typing import Literal, NamedTuple, get_args

Backend = Literal["auto", "numpy", "opencl"]
_NAMES = get_args(Backend)


class DeviceInfo(NamedTuple):
    """An OpenCL device. `problem` is None if it built and ran a trial kernel."""

    name: str
    platform: str
    kind: str
    problem: str | None


def devices() -> list[DeviceInfo]:
    """List the OpenCL devices."""
    return []


def check_backend(name: str) -> None:
    """Raise ValueError for an unknown name, RuntimeError if it is "opencl" and cannot work."""
    if name not in _NAMES:
        raise ValueError(f"backend must be 'auto', 'numpy' or 'opencl', not {name!r}")
    if name == "opencl":
        raise RuntimeError("the OpenCL kernels are not written yet")
