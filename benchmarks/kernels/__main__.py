"""Check the kernels' results, and print their speed beside that of their peers."""

import argparse

import first_calls
import host
import resident

from ortops import kernels

parser = argparse.ArgumentParser(prog="python benchmarks/kernels", description=__doc__)
parser.add_argument(
    "--only",
    choices=["first", "host", "resident"],
    help="first, host: NumPy arrays, in a new process and a warm one, beside OpenCV 4; "
    "resident: PyOpenCL arrays, beside a plain copy "
    "(by default, only if there is a GPU)",
)
only = parser.parse_args().only
has_gpu = any(device.kind == "GPU" and not device.problem for device in kernels.devices())
if only in (None, "first"):
    first_calls.main()
if only in (None, "host"):
    host.main()
if only == "resident" or (only is None and has_gpu):
    resident.main()
