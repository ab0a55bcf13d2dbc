"""Check the trained cases on a GPU.

    python benchmarks/gpu_accuracy.py CORPUS cuda|webgpu [PATTERN]

CORPUS is a folder of cases with its `cases.py`.

  error  the worst difference from the real framework's outputs, relative to each value plus the
         tensor's RMS; for a table of detections, the share of rows with no twin within 1e-3
  load   `ortops.load` against the CPU, over two pictures at two sizes, singly and as a list:
         the worst error as above, or the detections that have a twin and their worst score
"""

import argparse
import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from PIL import Image

import ortops
from ortops.running.devices import Device, choose_device


def recorded_error(cases: Any, case: Any, files: Any, device: Device) -> float:
    feed = case.inputs()
    options = {"input_shapes": {name: x.shape for name, x in feed.items()}}
    tune: Any = "gpu" if device.kind == "cuda" else None
    session = device.open(
        ortops.convert(*files, tune=tune, **options | case.spec.get("options", {}))
    )
    expected, errors = np.load(case.folder / "expected.npz"), []
    for entry in case.spec["outputs"]:
        (got,), want = session.run([name := entry["name"]], feed), expected[entry["name"]]
        if entry.get("kind") == "rows":
            errors.append(cases.unmatched_rows(got, want))
        else:
            errors.append(cases.tensor_error(cases.sample(name, got), want))
    return max(errors)


def against_cpu(cases: Any, got: list[Any], want: list[Any]) -> str:
    pairs = list(zip(got, want, strict=True))
    if isinstance(want[0], dict):
        return f"{max(cases.tensor_error(a[name], b[name]) for a, b in pairs for name in b):.1e}"
    if not hasattr(want[0], "boxes"):
        return f"{max(cases.tensor_error(a.all_scores, b.all_scores) for a, b in pairs):.1e}"
    gaps = []
    for a, b in pairs:
        twins = (b.classes[:, None] == a.classes) & (abs(b.boxes[:, None] - a.boxes).max(2) < 3)
        gaps += np.where(twins, abs(b.scores[:, None] - a.scores), 9).min(1, initial=9).tolist()
    matched, most = [gap for gap in gaps if gap < 9], max(len(gaps), sum(map(len, got)))
    return f"{len(matched)}/{most} {max(matched, default=0):.1e}"


def check(cases: Any, case: Any, pictures: list[Any], device: Device) -> None:
    files, fed = (
        (case.definition, case.weights(Path(tempfile.gettempdir()))),
        case.spec["inputs"][0],
    )
    line = f"{case.name:36} error {recorded_error(cases, case, files, device):.1e}  load"
    settings: dict[str, Any] = {"input_shapes": [1, *fed["shape"][1:]]}
    if case.framework == "caffe":
        settings["preprocess"] = {"mean": fed.get("mean", 0), "scale": fed.get("scale", 1)}
    want = ortops.load(*files, device="cpu", tune=None, threads=1, **settings)(pictures)
    precision: Any
    for precision in "float32", "float16":
        model = ortops.load(*files, device=str(device), precision=precision, **settings)
        singly = [model(picture) for picture in pictures * 6][-len(pictures) :]
        line += f"  {precision} {against_cpu(cases, singly + model(pictures), want * 2):16}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("device", type=choose_device)
    parser.add_argument("pattern", nargs="?", default="*/trained-*")
    arguments = parser.parse_args()
    os.environ["ORTOPS_CACHE"] = "off"
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(arguments.corpus))
    cases = importlib.import_module("cases")
    photos = [Image.open(path) for path in sorted(arguments.corpus.glob("pictures/*.jpg"))]
    pictures = [np.asarray(x) for photo in photos for x in (photo, photo.resize((640, 480)))]
    for folder in sorted(arguments.corpus.glob(arguments.pattern)):
        check(cases, cases.Case(folder), pictures, arguments.device)


if __name__ == "__main__":
    main()
