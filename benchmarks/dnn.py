"""Time ortops.dnn beside a bare tuned session and OpenCV 4.

    python benchmarks/dnn.py DEFINITION WEIGHTS [--size 300] [--pyramid]

`--pyramid` feeds a smaller picture on every call, as MTCNN does.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

import ortops
from ortops import dnn
from ortops.converter import Array

ROUNDS = 9
START = """
import sys, numpy
from {} import dnn
net = dnn.readNet(*sys.argv[1:3])
net.setInput(numpy.zeros((1, 3, int(sys.argv[3]), int(sys.argv[3])), "float32"))
net.forward(net.getUnconnectedOutLayersNames())
"""


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def start_up(package: str, files: list[str], size: int) -> float:
    """A fresh interpreter, from its start to its exit after one forward."""
    command = [sys.executable, "-c", START.format(package), *files, str(size)]
    return statistics.median(timed(partial(subprocess.run, command, check=True)) for _ in range(5))


def through_net(module: Any, files: list[str]) -> Callable[[Array], object]:
    net = module.readNet(*files)
    names = net.getUnconnectedOutLayersNames()
    return lambda blob: (net.setInput(blob), net.forward(names))


def forward_alone(files: list[str], blob: Array) -> Callable[[Array], object]:
    """Without `setInput`, which copies the blob."""
    net = dnn.readNet(*files)
    net.setInput(blob)
    return lambda _: net.forward(net.getUnconnectedOutLayersNames())


def through_session(files: list[str], shape: list[Any]) -> Callable[[Array], object]:
    session = ortops.InferenceSession(ortops.convert(*files, input_shapes=shape, tune="cpu"))
    name = session.get_inputs()[0].name
    return lambda blob: session.run(None, {name: blob})


def steady(runs: dict[str, Callable[[Array], object]], blobs: list[Array]) -> dict[str, float]:
    """Take turns, and keep each one's best median for a pass over the blobs."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(ROUNDS):
        for name, run in runs.items():
            time.sleep(0.05)  # the last runtime's threads spin for a while
            times: list[float] = []
            stop = time.perf_counter() + 0.25
            while len(times) < 3 or time.perf_counter() < stop:
                times.append(sum(timed(partial(run, blob)) for blob in blobs))
            best[name] = min(best[name], statistics.median(times))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs=2)
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--pyramid", action="store_true")
    arguments = parser.parse_args()
    files, size = arguments.files, arguments.size

    sides = [int(size * 0.709**step) for step in range(20 if arguments.pyramid else 1)]
    random = np.random.default_rng(0)
    blobs = [random.random((1, 3, side, side), np.float32) for side in sides if side >= 12]
    shape = [1, 3, "H", "W"] if arguments.pyramid else [1, 3, size, size]
    runs = {
        "tuned session": through_session(files, shape),
        "ortops.dnn": through_net(dnn, files),
        "OpenCV 4": through_net(cv2.dnn, files),
    }
    if not arguments.pyramid:
        runs["forward alone"] = forward_alone(files, blobs[0])
    times = steady(runs, blobs)
    for name, seconds in times.items():
        print(f"{name:14}{seconds * 1e3:8.2f} ms {seconds / times['tuned session']:6.2f}x")
    for package in ("ortops", "cv2"):
        print(f"start-up with {package}: {start_up(package, files, size):.2f} s")


if __name__ == "__main__":
    main()
