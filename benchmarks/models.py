"""Time whole models in ortops, OpenCV 4 and OpenVINO, side by side and with results checked.

    python benchmarks/models.py CORPUS ['darknet/zoo-yolov3@416' ...] [--columns opencv,tuned]

CORPUS is a folder of cases with its `cases.py`. Each runs at batch 1, at its own size or at the
one after `@`. Ratios are the first column's time over each other's.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
from rich.console import Console
from rich.table import Table

import ortops
from ortops.converter import Array

NAMED = [
    "darknet/zoo-yolov2@416",
    "darknet/zoo-yolov3-tiny@416",
    "darknet/zoo-yolov4-tiny@416",
    "darknet/zoo-yolov4@416",
    "darknet/trained-yolo-fastest@320",
    "caffe/zoo-mobilenet-ssd",
    "caffe/zoo-res10-face-ssd",
    "caffe/zoo-ssd300-vgg",
    "caffe/trained-wechat-qr-ssd",
    "caffe/zoo-googlenet",
    "caffe/zoo-resnet50",
    "caffe/zoo-squeezenet-1.1@227",
]
PEERS = ("opencv", "openvino")
ROUNDS = 11

Run = Callable[[], list[Array]]


@dataclass
class Subject:
    """A case at the size to time it at."""

    case: Any
    weights: Path
    side: int | None
    threads: int

    @cached_property
    def feeds(self) -> dict[str, Array]:
        feeds: dict[str, Array] = self.case.inputs()
        if len(feeds) > 1:  # their sizes depend on each other
            return feeds
        [(name, x)] = feeds.items()
        sizes = (self.side, self.side) if self.side else x.shape[2:]
        for axis, size in enumerate(sizes, 2):
            x = x.take(np.arange(size), axis, mode="wrap")
        return {name: np.ascontiguousarray(x[:1])}

    @property
    def outputs(self) -> list[str]:
        return [entry["name"] for entry in self.case.spec["outputs"]]

    def convert(self, **options: Any) -> bytes:
        options.setdefault("input_shapes", {name: x.shape for name, x in self.feeds.items()})
        return ortops.convert(self.case.definition, self.weights, **options).SerializeToString()


def in_session(subject: Subject, session_type: Any = ort.InferenceSession, **options: Any) -> Run:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = subject.threads, 3
    session = session_type(subject.convert(**options), settings)
    feeds = {x.name: subject.feeds[x.name] for x in session.get_inputs()}
    return partial(session.run, subject.outputs, feeds)


def symbolic(subject: Subject, **options: Any) -> Run:
    [(name, x)] = subject.feeds.items()
    return in_session(subject, input_shapes={name: ["N", x.shape[1], "H", "W"]}, **options)


def int8(subject: Subject, **options: Any) -> Run:
    """Calibrate on sixteen shifted copies of the input."""
    [x] = subject.feeds.values()
    samples = [np.roll(x, (7 * n, 11 * n), (2, 3)) for n in range(1, 17)]
    return in_session(subject, precision="int8", calibration=samples, **options)


def opencv(subject: Subject) -> Run:
    import cv2

    cv2.setNumThreads(subject.threads)
    net = cv2.dnn.readNet(str(subject.weights), str(subject.case.definition))
    names = net.getUnconnectedOutLayersNames()

    def run() -> list[Array]:
        for name, x in subject.feeds.items():
            net.setInput(x, name if len(subject.feeds) > 1 else "")
        return list(net.forward(names))

    return run


def openvino(subject: Subject) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it sends usage data
    import openvino as ov

    core = ov.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": subject.threads}
    model = core.compile_model(core.read_model(subject.convert(target="standard")), "CPU", settings)
    request = model.create_infer_request()
    feeds = {x.any_name: subject.feeds[x.any_name] for x in model.inputs}

    def run() -> list[Array]:
        results = request.infer(feeds, share_inputs=True, share_outputs=True)
        return [results[name] for name in subject.outputs]

    return run


COLUMNS: dict[str, Callable[[Subject], Run]] = {
    "opencv": opencv,
    "openvino": openvino,
    "default": in_session,
    "registered": partial(in_session, session_type=ortops.InferenceSession),
    "symbolic": symbolic,
    "tuned": partial(in_session, tune="cpu"),
    "int8": int8,
    "int8-tuned": partial(int8, tune="cpu"),
}
INEXACT = ("int8", "int8-tuned")  # their conversion compares the results, and refuses bad ones


def agrees(cases: Any, subject: Subject, column: str, got: list[Array], want: list[Array]) -> bool:
    """Compare with the default file's results, within the corpus's tolerances."""
    if len(got) != len(want):
        return False
    for entry, ours, reference in zip(subject.case.spec["outputs"], got, want, strict=True):
        if entry.get("kind") == "rows":
            ours = ours[..., ours[0, 0].any(-1), :] if ours.ndim == 4 else ours  # OpenCV pads
            close = cases.unmatched_rows(ours, reference) <= entry.get("unmatched", 0)
        elif close := ours.size == reference.size:
            # OpenCV zeroes a YOLO head's low scores, so only its boxes compare.
            heads = column == "opencv" and subject.case.framework == "darknet"
            part = np.s_[..., :5] if heads and reference.ndim == 3 else np.s_[...]
            error = cases.tensor_error(ours.reshape(reference.shape)[part], reference[part])
            close = error <= cases.TOLERANCE
        if not close:
            return False
    return True


def milliseconds(runs: dict[str, Run], seconds: float) -> dict[str, float]:
    """Take turns, so that all see the same machine, and keep the median of each one's turns."""
    medians: dict[str, list[float]] = {column: [] for column in runs}
    for _ in range(ROUNDS):
        for column, run in runs.items():
            time.sleep(0.05)  # the last runtime's threads spin for a while
            times, stop = [], time.perf_counter() + seconds / ROUNDS
            while (start := time.perf_counter()) < stop:
                run()
                times.append(time.perf_counter() - start)
            medians[column].append(statistics.median(times))
    return {column: statistics.median(values) * 1e3 for column, values in medians.items()}


def measure(
    cases: Any, subject: Subject, columns: list[str], seconds: float
) -> tuple[dict[str, float], set[str]]:
    """Return the time of each column that can run the model, and those whose results differ."""
    want, runs, differing = in_session(subject)(), {}, set()
    for column in columns:
        try:
            got = (run := COLUMNS[column](subject))()
        except Exception as error:  # each runtime has its own kinds
            reason = " ".join(str(error).split())[:160]
            print(f"{subject.case.name} ({column}): {reason}", file=sys.stderr)
            continue
        runs[column] = run
        if column not in INEXACT and not agrees(cases, subject, column, got, want):
            differing.add(column)
    return milliseconds(runs, seconds), differing


def subjects(cases: Any, arguments: argparse.Namespace) -> Iterator[Subject]:
    for text in arguments.patterns:
        pattern, _, side = text.partition("@")
        if not (found := [case for case in cases.find_cases() if fnmatch(case.name, pattern)]):
            sys.exit(f"no case matches {pattern!r}")
        for case in found:
            with tempfile.TemporaryDirectory() as scratch:
                weights = case.weights(Path(scratch))
                yield Subject(case, weights, int(side) if side else None, arguments.threads)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("patterns", nargs="*", default=NAMED)
    exact = ",".join(column for column in COLUMNS if column not in INEXACT)
    parser.add_argument("--columns", default=exact, help=f"any of {', '.join(COLUMNS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each figure")
    arguments = parser.parse_intermixed_args()
    columns = arguments.columns.split(",")
    if unknown := set(columns) - COLUMNS.keys():
        parser.error(f"unknown columns: {', '.join(sorted(unknown))}")
    sys.path.insert(0, str(arguments.corpus))
    cases = importlib.import_module("cases")
    warnings.simplefilter("ignore", ortops.ConversionWarning)

    table = Table("Milliseconds", "size", box=None, caption="* results differ from the default's")
    for column in columns:
        table.add_column(column, justify="right")
    ratios: dict[str, list[float]] = {column: [] for column in columns}
    failed = False
    for subject in subjects(cases, arguments):
        times, differing = measure(cases, subject, columns, arguments.seconds)
        failed |= bool(differing.difference(PEERS))
        cells = dict.fromkeys(columns, "-")
        for column, took in times.items():
            cells[column] = f"{'*' * (column in differing)}{took:.2f}"
            if column != columns[0] and columns[0] in times:
                ratios[column].append(times[columns[0]] / took)
                cells[column] += f" ({ratios[column][-1]:.2f}x)"
        size = "x".join(map(str, next(iter(subject.feeds.values())).shape[2:]))
        table.add_row(subject.case.name, size, *cells.values())
    means = [
        f"{statistics.geometric_mean(r):.2f}x of {len(r)}" if r else "" for r in ratios.values()
    ]
    table.add_row("geometric mean", "", *means)
    Console(width=200).print(table)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
