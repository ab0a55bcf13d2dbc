"""Time `ortops run` on one picture as a whole process: with no cache entry, and with one.

    python benchmarks/startup.py CORPUS ['darknet/zoo-yolov3' ...] [--baseline PYTHON]

CORPUS is a folder of cases with its `cases.py`. PYTHON has another release of ortops, to compare
with. "load" is a process that calls `ortops.load`, which always tunes. Seconds are the best of
`--repeats`.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NAMED = ["caffe/zoo-mobilenet-ssd", "darknet/zoo-yolov4"]
LOAD = """import sys, ortops
model = ortops.load(*sys.argv[1:3], score_threshold=0.9, preprocess={"mean": 0})
model(sys.argv[3])"""


def seconds(line: list[object], cache: Path) -> float:
    env = os.environ | {"ORTOPS_CACHE": "on", "ORTOPS_CACHE_DIR": str(cache)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    env.setdefault("ORT_DISABLE_TELEMETRY", "1")
    start = time.perf_counter()
    subprocess.run(list(map(str, line)), env=env, cwd=cache.parent, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=lambda text: Path(text).absolute())
    parser.add_argument("models", nargs="*", default=NAMED)
    parser.add_argument("--baseline")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.corpus))
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            scratch, case = (
                Path(folder),
                importlib.import_module("cases").Case(arguments.corpus / name),
            )
            files = [case.definition, case.weights(scratch), arguments.corpus / "pictures/dog.jpg"]
            # Generated weights pass nearly every box at the usual threshold.
            run = ["-m", "ortops", "run", *files, "--mean", 0, "--threshold", 0.9]
            lines = {"run": [sys.executable, *run], "load": [sys.executable, "-c", LOAD, *files]}
            times, repeats = {}, range(arguments.repeats)
            if arguments.baseline:
                times["baseline"] = min(
                    seconds([arguments.baseline, *run], scratch / "none") for _ in repeats
                )
            for kind, line in lines.items():
                times[f"cold {kind}"] = min(seconds(line, scratch / f"{kind}{i}") for i in repeats)
                times[f"warm {kind}"] = min(seconds(line, scratch / f"{kind}{i}") for i in repeats)
        print(name)
        for kind, took in times.items():
            gain = f"{times['baseline'] / took:5.1f}x" if arguments.baseline else ""
            print(f"  {kind:10} {took:6.2f} s {gain}", flush=True)


if __name__ == "__main__":
    main()
