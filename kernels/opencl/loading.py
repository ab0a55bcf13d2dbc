"""Import PyOpenCL where that is safe. The package's other modules may be imported only after."""

import ctypes
import os
import sys

_forked = False


class OpenCLUnavailableError(RuntimeError):
    """OpenCL was asked for and cannot work here. The message says what to do."""


def load_opencl() -> None:
    """Import PyOpenCL, unless it is unsafe or impossible to use it."""
    if _forked:
        raise OpenCLUnavailableError(
            "OpenCL would hang in this process, which was forked from one that had loaded it. "
            "Use backend='auto', or multiprocessing's 'spawn' start method."
        )
    try:
        import pyopencl  # noqa: F401
    except Exception as error:  # a broken install fails in more ways than ImportError
        raise OpenCLUnavailableError(
            f"PyOpenCL cannot be imported ({error}). Install it with `pip install pyopencl`."
        ) from error


def _note_fork() -> None:
    # A driver's threads do not survive a fork, and the child would wait for them for ever.
    global _forked
    _forked = "pyopencl" in sys.modules
    if _forked:  # NVIDIA's driver even crashes if the child frees a context, so leak our caches
        ours = [module for name, module in sys.modules.items() if "ortops.kernels.opencl" in name]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([dict(vars(module)) for module in ours]))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
