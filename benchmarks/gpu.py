"""Time `ortops.load` on CUDA, from a 640x480 picture on the host to results on the host.

    python benchmarks/gpu.py CORPUS ['darknet/zoo-yolov3@416' ...] [--jobs 12] [--baseline CHECKOUT]

CORPUS is a folder of cases with its `cases.py`. Milliseconds are medians.

  stock     the default float32 file in a stock CUDA session. It is fed a picture that is already
            prepared, and a YOLO file does not suppress
  file      the same job as stock, with tune="gpu" and prefer_nhwc
  backbone  the untuned net up to its last convolutions, at a batch of 32, in NHWC, recorded, with
            its input and outputs left on the GPU
  same      the share of the CPU's detections or best classes that the GPU gives too

A detector's threshold is set so that 100 detections remain, or as near below as ties allow.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from PIL import Image

import ortops
from ortops.converter import picture_feeder
from ortops.converter.graph.models import extract
from ortops.converter.passes.bodies import inline_bodies
from ortops.converter.passes.precision.backbone import backbone, heads
from ortops.core.metadata import Metadata
from ortops.running.cuda.driver import Context, Stream
from ortops.running.cuda.recording import Recording, Stage
from ortops.session import internal_options

TUNED_ON = [
    "darknet/zoo-yolov2@416",
    "darknet/zoo-yolov4@416",
    "darknet/zoo-yolov4-tiny@416",
    "darknet/trained-yolo-fastest@320",
    "caffe/zoo-mobilenet-ssd@300",
    "caffe/zoo-res10-face-ssd@300",
    "caffe/zoo-resnet50@224",
    "caffe/zoo-googlenet@224",
]
OTHERS = [
    "darknet/zoo-yolov3@416",
    "darknet/zoo-enet-coco@416",
    "caffe/zoo-ssd300-vgg@300",
    "caffe/zoo-squeezenet-1.1@227",
]
BATCH, DETECTIONS = 32, 100

Runs = dict[str, Callable[[], object]]


def milliseconds(run: Callable[[], object], seconds: float = 0.15) -> float:
    times: list[float] = []
    time.sleep(0.02)  # for the threads of the last thing timed to come to rest
    while sum(times) < seconds or len(times) < 7:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def stock_file(files: Any, shape: list[int], checkout: Path | None, scratch: Path) -> Path:
    path, sizes = scratch / "stock.onnx", ",".join(map(str, shape))
    line = [sys.executable, "-m", "ortops", "convert", *files, "--input-shape", sizes, "-o", path]
    subprocess.run(line, cwd=checkout, check=True, capture_output=True)
    return path


def session_run(model: Path | bytes, x: Any, **provider: Any) -> Callable[[], object]:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    # Idle threads of other models' sessions must not spin while this one is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(model, options, [("CUDAExecutionProvider", provider)])
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)


def backbone_run(files: Any, shape: list[int], **options: Any) -> Callable[[], object]:
    proto = ortops.convert(*files, input_shapes=["N", *shape[1:]], **options)
    model, context = ir.from_proto(proto), Context(0)
    inline_bodies(model)
    ends = [node.outputs[0] for node in heads(backbone(model.graph))]
    with context:
        stream = Stream(context)
        recording = Recording(Stage(extract(model, model.graph.inputs, ends), stream, {"N": BATCH}))

    def run() -> None:
        with context:
            recording.enqueue()
            stream.synchronize()

    for _ in range(4):
        run()
    assert recording.graph, "an unrecorded backbone would flatter the ratio"
    return run


def agreement(got: Any, want: Any) -> float:
    same = want.classes[:, None] == got.classes
    if hasattr(want, "boxes"):
        slack = 0.02 * np.maximum(np.ptp(want.boxes, axis=1), 100)[:, None]
        same &= abs(want.boxes[:, None] - got.boxes).max(axis=2) < slack
    return float(same.any(axis=1).mean())


def prepare(
    name: str, arguments: argparse.Namespace, scratch: Path
) -> tuple[Runs, dict[str, float]]:
    folder, _, side = name.partition("@")
    sys.path.insert(0, str(arguments.corpus))
    case = importlib.import_module("cases").Case(arguments.corpus / folder)
    files, shape = (case.definition, case.weights(scratch)), [1, 3, int(side), int(side)]
    picture = np.asarray(Image.open(arguments.corpus / "pictures/dog.jpg").resize((640, 480)))
    pictures = [picture.copy() for _ in range(BATCH)]
    fed = case.spec["inputs"][0]
    preprocess: dict[str, Any] = {}
    if case.framework == "caffe":  # the range that its weights were made for
        preprocess = {"mean": 127.5, "scale": (fed["high"] - fed["low"]) / 255}
    settings: dict[str, Any] = {"input_shapes": shape, "preprocess": preprocess}

    on_cpu = ortops.load(*files, device="cpu", tune=None, threads=2, **settings)
    if on_cpu.task == "detection":
        settings["score_threshold"] = threshold_for(files, picture, settings)
        on_cpu = ortops.load(*files, device="cpu", tune=None, threads=2, **settings)
    want, runs = on_cpu(picture), Runs()
    figures = {"found": float(len(want))}
    x = picture_feeder(shape, {**on_cpu.metadata.preprocess, "in_graph": False})(picture)
    runs["stock"] = session_run(stock_file(files, shape, arguments.baseline, scratch), x)
    for precision in arguments.precisions:
        model = ortops.load(*files, device="cuda", precision=precision, **settings)
        runs[f"{precision} 1"] = lambda model=model: model(picture)
        runs[f"{precision} {BATCH}"] = lambda model=model: model(pictures)
        described = {"preprocess": preprocess | {"in_graph": False}}
        runs[f"{precision} backbone"] = backbone_run(files, shape, precision=precision, **described)
        file = ortops.convert(
            *files, input_shapes=shape, tune="gpu", precision=precision, **described
        )
        runs[f"{precision} file"] = session_run(file.SerializeToString(), x, prefer_nhwc=1)
        results = [*(model(picture) for _ in range(6)), *model(pictures), *model(pictures)]
        figures[f"{precision} same"] = min(agreement(result, want) for result in results)
    for run in runs.values():
        for _ in range(10):
            run()
    return runs, figures


def threshold_for(files: Any, picture: Any, settings: dict[str, Any]) -> float:
    """Generated weights may let every box pass, so start from the 2,000 best scores."""
    dense = ortops.convert(*files, layout="boxes", **settings)
    session = ortops.InferenceSession(dense, internal_options(threads=2))
    (scores,) = session.run(["scores"], {"image": picture[None]})
    if (background := Metadata.of(dense).background) is not None:
        scores[..., background] = 0
    low = float(np.sort(scores, axis=None)[-2000])
    model = ortops.load(*files, device="cpu", tune=None, threads=2, score_threshold=low, **settings)
    return float(model(picture).scores[: DETECTIONS + 1][-1])


def measure(name: str, arguments: argparse.Namespace, ready: Any, turn: Any, rows: Any) -> None:
    """Models get ready side by side, and are then timed one at a time."""
    warnings.simplefilter("ignore")
    runs = None
    with tempfile.TemporaryDirectory() as scratch:
        try:
            runs, figures = prepare(name, arguments, Path(scratch))
        except Exception:
            traceback.print_exc()
    with contextlib.suppress(threading.BrokenBarrierError):
        ready.wait(arguments.patience)
    if runs:
        with turn:
            turns = [{key: milliseconds(run) for key, run in runs.items()} for _ in range(3)]
        rows[name] = figures | {key: statistics.median(t[key] for t in turns) for key in runs}
    with contextlib.suppress(threading.BrokenBarrierError):
        ready.wait(arguments.patience)  # leaving frees the GPU's memory, which would disturb them


def report(title: str, rows: dict[str, dict[str, float]], precisions: list[str]) -> None:
    for precision in precisions if rows else ():
        print(f"\n{title}, {precision}")
        print(f"{'':28}found same   stock    file batch 1        backbone batch {BATCH}")
        gains = [row["stock"] / row[f"{precision} 1"] for row in rows.values()]
        for (name, row), gain in zip(rows.items(), gains, strict=True):
            same, one, bare, many = (
                row[f"{precision} {k}"] for k in ("same", 1, "backbone", BATCH)
            )
            print(
                f"{name.partition('/')[2]:28}{row['found']:5.0f} {same:4.0%} {row['stock']:7.2f} "
                f"{row[f'{precision} file']:7.2f} {one:7.3f} {gain:5.2f}x "
                f"{bare:9.2f} {many:6.2f} {many / bare:5.2f}x"
            )
        print(f"geometric mean at batch 1: {statistics.geometric_mean(gains):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=lambda text: Path(text).absolute())
    parser.add_argument("models", nargs="*")
    parser.add_argument("--jobs", type=int, default=1, help="models on the GPU at once")
    parser.add_argument("--baseline", type=Path, help="the checkout that converts the stock files")
    parser.add_argument(
        "--patience", type=float, default=600, help="seconds to wait for the others"
    )
    parser.add_argument(
        "--precisions", type=lambda text: text.split(","), default="float16,float32"
    )
    arguments = parser.parse_args()
    os.environ["ORTOPS_CACHE"] = "off"
    groups = (
        {"Given": arguments.models}
        if arguments.models
        else {"Tuned on": TUNED_ON, "Not tuned on": OTHERS}
    )
    names = [name for group in groups.values() for name in group]
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager:
        rows = manager.dict()
        for first in range(0, len(names), arguments.jobs):
            together = names[first : first + arguments.jobs]
            shared = arguments, spawn.Barrier(len(together)), spawn.Lock(), rows
            workers = [spawn.Process(target=measure, args=(name, *shared)) for name in together]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        for title, group in groups.items():
            report(
                title, {name: rows[name] for name in group if name in rows}, arguments.precisions
            )
        sys.exit(len(rows) < len(names))


if __name__ == "__main__":
    main()
