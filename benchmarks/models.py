"""Time whole models in ortops, OpenCV 4 and OpenVINO, side by side and with results checked.

    python benchmarks/models.py [MODEL[@SIDE][*BATCH] ...] [--corpus FOLDER] [--columns A,B]

A MODEL is a sample (shapes-ssd.prototxt, shapes-yolo.cfg), a net of stand_ins.py, the path of a
definition, which gets stand-in weights, or a case in a corpus (a folder with a `cases.py`). Ratios
are the first column's time over each other's.
"""

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
import stand_ins
from PIL import Image

import ortops
from ortops.converter import Array, Options, lower, read

SAMPLES = Path(__file__).parents[1] / "sample_models"
TRAINED = {
    "shapes-ssd.prototxt": "shapes-ssd.caffemodel",
    "shapes-yolo.cfg": "shapes-yolo.weights",
}
OWN = [*TRAINED, *stand_ins.NETS, "plain.cfg*8"]
PUBLIC = [
    "caffe/trained-landmark106",
    "caffe/trained-mtcnn-pnet@320",
    "caffe/zoo-alexnet",
    "caffe/zoo-googlenet",
    "caffe/zoo-resnet50",
    "caffe/zoo-squeezenet-1.1@227",
    "caffe/zoo-mobilenet-ssd",
    "caffe/zoo-res10-face-ssd",
    "caffe/zoo-ssd300-vgg",
    "caffe/trained-wechat-qr-ssd",
    "darknet/trained-yolo-fastest@320",
    "darknet/zoo-yolov2@416",
    "darknet/zoo-yolov3-tiny@416",
    "darknet/zoo-yolov4-tiny@416",
    "darknet/zoo-yolov4@416",
    "caffe/zoo-cifar10-full",
    "caffe/zoo-mobilenet-v1@224",
    "darknet/zoo-darknet19@256",
    "darknet/zoo-yolov3-tiny-prn@416",
    "caffe/zoo-googlenet*8",
    "darknet/zoo-yolov4-tiny@416*8",
]
PEERS = ("opencv", "openvino")
ROUNDS = 5

Run = Callable[[], list[Array]]


@dataclass
class Subject:
    """A model, and the input to time it on."""

    definition: Path
    weights: Path
    name: str
    x: Array
    threads: int

    @classmethod
    def find(cls, text: str, corpus: Path | None, scratch: Path, threads: int) -> "Subject":
        parts = re.fullmatch(r"(.*?)(?:@(\d+))?(?:\*(\d+))?", text)
        assert parts is not None
        model, side, batch = parts.groups()
        definition, x = Path(model), None
        if model in TRAINED:
            definition, weights = SAMPLES / model, SAMPLES / TRAINED[model]
        elif corpus and (corpus / model).is_dir():
            sys.path.insert(0, str(corpus))
            case = importlib.import_module("cases").Case(corpus / model)
            definition, weights, [x] = (
                case.definition,
                case.weights(scratch),
                case.inputs().values(),
            )
        else:
            if model in stand_ins.NETS:
                (definition := scratch / model).write_text(stand_ins.NETS[model])
            weights = stand_ins.write_weights(definition, scratch)
        [(name, shape)] = lower(read(definition), Options.of(), report=True).input_shapes.items()
        if x is None:
            sizes: Any = shape
            picture = Image.open(SAMPLES / "shapes.png").convert("RGB").resize(sizes[:1:-1])
            x = np.asarray(picture, np.float32).transpose(2, 0, 1)[None, : sizes[1]]
            x = x if model == "shapes-ssd.prototxt" else x / 255
        for axis in (2, 3) if side else ():
            x = x.take(np.arange(int(side)), axis, mode="wrap")
        return cls(definition, weights, name, x[:1].repeat(int(batch or 1), 0), threads)

    def convert(self, **options: Any) -> bytes:
        options.setdefault("input_shapes", {self.name: self.x.shape})
        return ortops.convert(self.definition, self.weights, **options).SerializeToString()

    @cached_property
    def default_file(self) -> bytes:
        return self.convert()


def in_session(subject: Subject, session_type: Any = ort.InferenceSession, **options: Any) -> Run:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = subject.threads, 3
    model = subject.convert(**options) if options else subject.default_file
    return partial(session_type(model, settings).run, None, {subject.name: subject.x})


def symbolic(subject: Subject) -> Run:
    shape = ["N", subject.x.shape[1], "H", "W"]
    return in_session(subject, ortops.InferenceSession, input_shapes=shape)


def opencv(subject: Subject) -> Run:
    import cv2

    cv2.setNumThreads(subject.threads or -1)
    net = cv2.dnn.readNet(str(subject.weights), str(subject.definition))
    names = net.getUnconnectedOutLayersNames()

    def run() -> list[Array]:
        net.setInput(subject.x)
        return list(net.forward(names))

    return run


def openvino(subject: Subject) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it sends usage data
    import openvino as ov

    core = ov.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": subject.threads}
    model = core.compile_model(core.read_model(subject.convert(target="standard")), "CPU", settings)
    request = model.create_infer_request()

    def run() -> list[Array]:
        return list(request.infer([subject.x], share_inputs=True, share_outputs=True).values())

    return run


COLUMNS: dict[str, Callable[[Subject], Run]] = {
    "opencv": opencv,
    "openvino": openvino,
    "stock": in_session,
    "default": partial(in_session, session_type=ortops.InferenceSession),
    "tuned": partial(in_session, tune="cpu"),
    "symbolic": symbolic,
}


def agrees(got: Array, want: Array, column: str) -> bool:
    """Compare one output with the stock session's."""
    if want.ndim == 4 and want.shape[:2] == (1, 1) and want.shape[3] == 7:  # a table of detections
        got, want = (rows[0, 0, rows[0, 0, :, 2] > 0] for rows in (got, want))  # OpenCV pads
        twins = np.isclose(got[:, None], want, rtol=1e-3, atol=1e-3).all(-1)
        return bool(min(twins.any(0).sum(), twins.any(1).sum()) >= 0.95 * max(twins.shape))
    if got.size != want.size:
        return False
    got = got.reshape(want.shape)
    if column == "opencv" and want.ndim == 3:  # it zeroes a YOLO head's low scores
        got, want = got[..., :5], want[..., :5]
    return bool(np.allclose(got, want, 5e-4, 5e-4 * np.sqrt(np.mean(np.square(want)))))


def milliseconds(runs: dict[str, Run], seconds: float) -> dict[str, float]:
    """Take turns, so that all see the same machine, and keep each one's best turn."""
    medians: dict[str, list[float]] = {column: [] for column in runs}
    for _ in range(ROUNDS):
        for column, run in runs.items():
            time.sleep(0.05)  # the last runtime's threads spin for a while
            times, stop = [], time.perf_counter() + seconds / ROUNDS
            while (start := time.perf_counter()) < stop:
                run()
                times.append(time.perf_counter() - start)
            medians[column].append(statistics.median(times))
    return {column: min(values) * 1e3 for column, values in medians.items()}


def measure(
    subject: Subject, columns: list[str], seconds: float
) -> tuple[dict[str, float], set[str]]:
    """Return the time of each column that can run the model, and those whose results differ."""
    expected, runs, differing = in_session(subject)(), {}, set()
    for column in columns:
        try:
            results = (run := COLUMNS[column](subject))()
        except Exception as error:  # each runtime has its own kinds
            if column not in (*PEERS, "symbolic"):
                raise
            print(f"{column}: {' '.join(str(error).split())[:160]}", file=sys.stderr)
            continue
        runs[column] = run
        if not all(any(agrees(got, want, column) for got in results) for want in expected):
            differing.add(column)
    return milliseconds(runs, seconds), differing


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*")
    parser.add_argument("--corpus", type=Path, help="adds public models to the default list")
    usual = ",".join(list(COLUMNS)[:-1])
    parser.add_argument("--columns", default=usual, help=f"any of {', '.join(COLUMNS)}")
    parser.add_argument("--threads", type=int, default=0, help="one for each core by default")
    parser.add_argument("--seconds", type=float, default=0.4, help="for each figure")
    arguments = parser.parse_intermixed_args()
    columns = arguments.columns.split(",")
    if unknown := set(columns) - COLUMNS.keys():
        parser.error(f"unknown columns: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", ortops.ConversionWarning)

    print("Milliseconds. * marks results that differ from the stock session's.")
    print(f"{'':36}", *(f"{column:>16}" for column in columns))
    ratios: dict[str, list[float]] = {column: [] for column in columns}
    failed = False
    for text in arguments.models or OWN + (PUBLIC if arguments.corpus else []):
        with tempfile.TemporaryDirectory() as scratch:
            subject = Subject.find(text, arguments.corpus, Path(scratch), arguments.threads)
            times, differing = measure(subject, columns, arguments.seconds)
        failed |= bool(differing.difference(PEERS))
        cells = dict.fromkeys(columns, "-")
        for column, took in times.items():
            cells[column] = f"{'*' * (column in differing)}{took:.2f}"
            if column != columns[0] and columns[0] in times:
                ratios[column].append(times[columns[0]] / took)
                cells[column] += f" ({ratios[column][-1]:.2f}x)"
        print(f"{text[-36:]:36}", *(f"{cell:>16}" for cell in cells.values()), flush=True)
    means = (f"{statistics.geometric_mean(r):.2f}x" if r else "" for r in ratios.values())
    print(f"{'geometric mean':36}", *(f"{mean:>16}" for mean in means))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
