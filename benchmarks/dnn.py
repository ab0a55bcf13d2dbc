"""Time ortops.dnn beside OpenCV 4: start-up, reloading, a steady loop, stalls and memory.

    python benchmarks/dnn.py [DEFINITION WEIGHTS SIZE]... [--only imports|nets|video]

The video loop runs the first net on every frame, at a size that changes twice, and the other nets
on a batch of one to three faces. Without arguments it takes the sample models. Each figure is
the best of its rounds.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

SAMPLES = Path(__file__).parents[1] / "sample_models"
DEFAULT = [
    *(SAMPLES / "shapes-ssd.prototxt", SAMPLES / "shapes-ssd.caffemodel", 128),
    *(SAMPLES / "shapes-yolo.cfg", SAMPLES / "shapes-yolo.weights", 128),
]
RUNTIMES = "ortops", "ortops", "opencv"  # the first fills the cache
IMPORTS = {  # what a start cannot do without, each on top of those before
    "NumPy and cv2": "import cv2",
    "ONNX Runtime": "import onnxruntime",
    "ortops.dnn": "import ortops.dnn",
    "onnx (first start)": "import onnx",
    "the converter for Caffe (first start)": "from ortops.converter import caffe_layer",
}

PRELUDE = """
import json, sys, time
import cv2, numpy as np
if sys.argv[1] == "ortops":
    import ortops
    ortops.dnn.install()
models = json.loads(sys.argv[2])

def run(net, size, batch=1):
    net.setInput(np.full((batch, 3, size, size), 0.5, np.float32))
    net.forward(net.getUnconnectedOutLayersNames())

def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start
"""
SCRIPT = """
*files, size = models[0]
run(cv2.dnn.readNet(*files), size)
print(0)
"""
LOOPS = """
*files, size = models[0]
reloads = [seconds(lambda: run(cv2.dnn.readNet(*files), size)) for _ in range(6)]
net = cv2.dnn.readNet(*files)
frames = [seconds(run, net, size) for _ in range(15)]
print(json.dumps([min(reloads[1:]), min(frames)]))
"""
VIDEO = """
import resource
detector, *others = [(cv2.dnn.readNet(*files), size) for *files, size in models]

def frame(margin, faces):
    run(detector[0], detector[1] + margin)
    for net, size in others:
        run(net, size, faces)

frame(0, 1)
worst = 0
for step in (0, 1), (0, 2), (0, 3), (32, 1), (-32, 2):
    times = [seconds(frame, *step) for _ in range(8)]
    worst = max(worst, max(times) / np.median(times))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([worst, peak / (2**20 if sys.platform == "darwin" else 2**10)]))
"""


def python(code: str, *arguments: str, **variables: str) -> tuple[float, bytes]:
    """Return a new interpreter's seconds from start to exit, and what it prints."""
    command = [sys.executable, "-W", "ignore", "-c", code, *arguments]
    # An installed package has its byte code.
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": ""} | variables
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout
    return time.perf_counter() - start, output


def process(code: str, runtime: str, models: list[Any], cache: str) -> tuple[float, Any]:
    seconds, output = python(
        PRELUDE + code, runtime, json.dumps(models), ORTOPS_CACHE="on", ORTOPS_CACHE_DIR=cache
    )
    return seconds, json.loads(output)


def beside(ours: float, theirs: float) -> str:
    return f"{ours * 1e3:.4g} / {theirs * 1e3:.4g} ({ours / theirs:.2f}x)"


def net_row(model: Any, rounds: int) -> list[str]:
    starts = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            starts.append([process(SCRIPT, each, [model], cache)[0] for each in RUNTIMES])
    first, later, opencv = map(min, zip(*starts, strict=True))
    with tempfile.TemporaryDirectory() as cache:
        ours, theirs = (process(LOOPS, each, [model], cache)[1] for each in ("ortops", "opencv"))
    name = "/".join(Path(model[0]).parts[-2:])
    return [name, beside(first, opencv), beside(later, opencv), *map(beside, ours, theirs)]


def video_round(models: list[Any]) -> list[Any]:
    with tempfile.TemporaryDirectory() as cache:
        return [process(VIDEO, each, models, cache)[1] for each in RUNTIMES]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=DEFAULT)
    parser.add_argument("--only", choices=["imports", "nets", "video"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    given = iter(map(str, arguments.models))
    models = [[*files, int(size)] for *files, size in zip(given, given, given, strict=True)]
    console = Console(width=150)
    if arguments.only in (None, "imports"):
        table = Table("A process that only imports, in addition", "ms")
        programs = list(itertools.accumulate(f"{line}\n" for line in IMPORTS.values()))
        times = [[python(code)[0] for code in programs] for _ in range(arguments.rounds)]
        for name, *seconds in zip(IMPORTS, *times, strict=True):
            table.add_row(name, f"{min(seconds) * 1e3:.0f}")
        console.print(table)
    if arguments.only in (None, "nets"):
        table = Table("ms, ortops / OpenCV", "first start", "later starts", "reload", "frame")
        for model in models:
            table.add_row(*net_row(model, arguments.rounds))
        console.print(table)
    if arguments.only in (None, "video"):
        table = Table("Video loop", "worst frame / usual", "peak MB")
        rounds = [video_round(models) for _ in range(arguments.rounds)]
        for name, *results in zip(("first start", "later start", "OpenCV"), *rounds, strict=True):
            worst, peak = map(min, zip(*results, strict=True))
            table.add_row(name, f"{worst:.2f}x", f"{peak:.0f}")
        console.print(table)


if __name__ == "__main__":
    main()
