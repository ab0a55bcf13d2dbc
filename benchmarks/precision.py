"""Compare int8 with float32, and with one plain call of ONNX Runtime's quantizer, on trained nets.

    python benchmarks/precision.py [MODEL ...] [--pictures FOLDER] [--only speed|accuracy]

A MODEL is resnet18, resnet50 or mobilenetv2, which are fetched from huggingface.co; or a detector,
as DEFINITION,WEIGHTS for Darknet and DEFINITION,WEIGHTS,B,G,R with its mean for Caffe.

Every 25th picture calibrates, and the others test. For top-1, FOLDER must hold one picture of each
ImageNet class, in order, as github.com/EliSchwartz/imagenet-sample-images does. Without it, the
sample detector runs on crops of the sample picture.
"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import classifiers
import numpy as np
import onnx
import onnxruntime as ort
from models import SAMPLES, Subject, milliseconds, opencv
from onnxruntime import quantization
from PIL import Image

import ortops
from ortops.converter import Array, Options, finish, lower, read, reopen
from ortops.core.metadata import Metadata

CALIBRATING = 25
CLASSES = 1000


@dataclass
class Net:
    name: str
    files: tuple[Path, Path]
    input: str
    prepare: Callable[[Path], Array]

    @classmethod
    def find(cls, text: str, scratch: Path) -> "Net":
        if text in classifiers.NAMES:
            return cls(text, classifiers.write_caffe(text, scratch), "data", classifiers.prepared)
        definition, weights, *mean = text.split(",")
        report = lower(read(definition), Options.of(), report=True)
        [(name, shape)] = report.input_shapes.items()
        sizes: Any = shape

        def prepare(path: Path) -> Array:
            with Image.open(path) as picture:
                rgb = picture.convert("RGB").resize(sizes[:1:-1], Image.Resampling.BILINEAR)
            x = np.asarray(rgb, np.float32)
            x = x[..., ::-1] - np.array(mean, np.float32) if mean else x / 255
            return np.ascontiguousarray(x.transpose(2, 0, 1)[None])

        return cls(Path(definition).stem, (Path(definition), Path(weights)), name, prepare)


def crops(folder: Path) -> Iterator[Path]:
    picture, random = Image.open(SAMPLES / "shapes.png").convert("RGB"), np.random.default_rng(0)
    for index in range(200):
        left, top, right, bottom = random.uniform(0, 0.25, 4) * (2 * picture.size)
        crop = picture.crop((left, top, picture.width - right, picture.height - bottom))
        crop.save(path := folder / f"{index}.bmp")
        yield path


def plain_int8(net: Net, samples: list[Array], scratch: Path) -> onnx.ModelProto:
    """Per channel, uint8 by int8, with ranges from the least and greatest values."""
    model, feeds = ortops.convert(*net.files), iter([{net.input: x} for x in samples])
    # Quantizing a detector's decoding would ruin it, so only what leads to a layer is named.
    needed, names = set[str](), []
    for node in reversed(model.graph.node):
        if node.op_type in ("Conv", "Gemm") or needed.intersection(node.output):
            needed.update(node.input)
            names.append(node.name)
    quantization.quantize_static(
        model,
        scratch / "plain.onnx",
        SimpleNamespace(get_next=partial(next, feeds, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        nodes_to_quantize=names,
    )
    return onnx.load(scratch / "plain.onnx")


def session(model: onnx.ModelProto, threads: int = 0) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model.SerializeToString(), options)


def speed(net: Net, models: dict[str, onnx.ModelProto], x: Array) -> Iterator[str]:
    runs = {"opencv": opencv(Subject(*net.files, net.input, x, 0))}
    runs |= {name: partial(session(m).run, None, {net.input: x}) for name, m in models.items()}
    times = milliseconds(runs, 0.5)
    for name, took in times.items():
        ratios = (f"{times[other] / took:5.2f}x {other}" for other in ("opencv", "float32"))
        yield f"{name:8}{took:7.2f} ms  {'  '.join(ratios)}"


def accuracy(net: Net, models: dict[str, onnx.ModelProto], paths: list[Path]) -> Iterator[str]:
    if net.name not in classifiers.NAMES:
        models = {name: finish(reopen(m), Options.of(nms=True)) for name, m in models.items()}
    sessions = {name: session(model, 1) for name, model in models.items()}
    tested = [index for index in range(len(paths)) if index % CALIBRATING]
    results: dict[str, list[Array]] = {name: [] for name in models}
    for index in tested:
        feeds = {net.input: net.prepare(paths[index])}
        for name, each in sessions.items():
            results[name].append(each.run(None, feeds)[0])
    for name, found in results.items():
        if net.name in classifiers.NAMES:
            want, got = (np.concatenate(x).argmax(axis=1) for x in (results["float32"], found))
            top = f"top-1 {(got == tested).mean():.1%}  " if len(paths) == CLASSES else ""
            yield f"{name:8}{top}same class {(got == want).mean():.1%}"
        elif name != "float32":
            kept, new = matches(results["float32"], found), matches(found, results["float32"])
            moved = np.mean([change for change in kept if change is not None] or [np.nan])
            yield (
                f"{name:8}kept {len(kept) - kept.count(None)} of {len(kept)}  "
                f"new {new.count(None)}  scores moved by {moved:.3f}"
            )


def matches(tables: Sequence[Array], others: Sequence[Array]) -> list[float | None]:
    """For each detection over 0.5: how far the score of its match is, or None if there is none.

    A match has the same class, a score over 0.25 and an IoU over 0.5.
    """
    found: list[float | None] = []
    for table, other in zip(tables, others, strict=True):
        table, other = table[0, 0], other[0, 0]
        for row in table[table[:, 2] > 0.5]:
            rows = other[(other[:, 1] == row[1]) & (other[:, 2] > 0.25)]
            sides = np.minimum(row[5:], rows[:, 5:]) - np.maximum(row[3:5], rows[:, 3:5])
            shared = sides.clip(0).prod(axis=1)
            areas = (row[5:] - row[3:5]).prod() + (rows[:, 5:] - rows[:, 3:5]).prod(axis=1)
            scores = rows[shared > 0.5 * (areas - shared), 2]
            found.append(float(abs(scores.max() - row[2])) if len(scores) else None)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*")
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--only", choices=["speed", "accuracy"])
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", ortops.ConversionWarning)
    logging.disable(logging.WARNING)  # the quantizer's advice
    with tempfile.TemporaryDirectory() as folder:
        scratch, pictures = Path(folder), arguments.pictures
        paths = sorted(pictures.glob("*.[Jj][Pp]*[Gg]")) if pictures else list(crops(scratch))
        sample = [f"{SAMPLES}/shapes-yolo.cfg,{SAMPLES}/shapes-yolo.weights"]
        for text in arguments.models or (classifiers.NAMES if pictures else sample):
            net = Net.find(text, scratch)
            samples, start = list(map(net.prepare, paths[::CALIBRATING])), time.perf_counter()
            ours = ortops.convert(*net.files, tune="cpu", precision="int8", calibration=samples)
            took, counts = time.perf_counter() - start, Metadata.of(ours).options["int8"]
            print(f"{net.name}: {counts['computed']} of {counts['layers']} layers, in {took:.0f} s")
            models = {
                "float32": ortops.convert(*net.files, tune="cpu"),
                "plain": plain_int8(net, samples, scratch),
                "int8": ours,
            }
            lines = [] if arguments.only == "accuracy" else [*speed(net, models, samples[0])]
            lines += [] if arguments.only == "speed" else accuracy(net, models, paths)
            print(*(f"  {line}" for line in lines), sep="\n", flush=True)


if __name__ == "__main__":
    main()
