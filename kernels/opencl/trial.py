"""Try a device in a child process, since a broken driver may crash or hang whoever calls it.

Run as a program, this prints a line once the devices are listed, then tries the one whose index
it was given, and fails with the reason.
"""

import contextlib
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from ortops.kernels.opencl import runtime

_LISTED = "listed the OpenCL devices"
_TIMEOUT = 60  # seconds


class Verdict(NamedTuple):
    safe_to_list: bool
    problem: str | None


def list_devices() -> list[cl.Device]:
    found: list[cl.Device] = []
    with contextlib.suppress(cl.Error):  # having no platform, or no device on one, is an error
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return list(dict.fromkeys(found))  # a driver that is registered twice lists each twice


@cache
def verdict(index: int) -> Verdict:
    """What became of a child that tried this device."""
    if not sys.executable or getattr(sys, "frozen", False):  # there is no interpreter to start
        return Verdict(True, _problem(index))
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(index)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired as hung:
        return Verdict(_LISTED in str(hung.stdout), f"no answer in {_TIMEOUT} seconds")
    except OSError as error:
        return Verdict(False, f"cannot start a trial: {error}")
    said = " ".join(child.stderr.decode(errors="replace").split())
    problem = f"{said} (exit status {child.returncode})".strip() if child.returncode else None
    return Verdict(_LISTED in str(child.stdout), problem)


def _problem(index: int) -> str | None:
    squares = np.zeros(8, np.uint32)
    try:
        device = list_devices()[index]
        queue = cl.CommandQueue(cl.Context([device]))
        launch = runtime.Launch(runtime.Kernel(queue.context, device, "trial"), len(squares), 1)
        runtime.write_to_host(queue, squares, lambda buffer: launch(queue, buffer))
    except Exception as error:
        return str(error)
    return None if (squares == np.arange(8) ** 2).all() else "a trial kernel gave wrong results"


if __name__ == "__main__":
    list_devices()
    print(_LISTED, flush=True)
    sys.exit(_problem(int(sys.argv[1])))
