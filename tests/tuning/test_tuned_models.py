"""All the rewrites together, with the other options, and `ortops bench`."""

import json

import numpy as np
import pytest
from nets import PICTURE, SSD, YOLO, close, command, run

import ortops
from ortops.core.pictures import read_picture


@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
@pytest.mark.parametrize(
    "options",
    [
        {"opset": 13},
        {"opset": 21, "target": "standard"},
        {"input_shapes": ["N", 3, "H", "W"]},
        {"precision": "int8", "calibration": [PICTURE]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_tuning_finds_the_same_things(files, options):
    pixels = read_picture(PICTURE)[None]
    plain, tuned = (
        ortops.convert(*files, nms=True, preprocess={"mean": 0}, tune=tune, **options)
        for tune in (None, "cpu")
    )
    assert not tuned.functions
    close(run(tuned, pixels, stock=True)[0], run(plain, pixels)[0], 1e-4)


def bench(*arguments):
    return json.loads(command("bench", *arguments, "--seconds", 0, "--json").stdout)


@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_bench_reports_latency_and_the_definitions_layers(files):
    report = bench(*files, "--top", 999)
    latency, layers = report["latency_ms"], report["layers"]
    assert 0 < latency["min"] <= latency["median"] <= latency["max"]
    assert [row["ms"] for row in layers] == sorted((row["ms"] for row in layers), reverse=True)
    assert np.isclose(sum(row["share"] for row in layers), 1)
    names = {row["name"] for row in layers if "Conv" in row["operators"]}
    assert ("conv2" if files is SSD else "conv_2") in names


def test_bench_sizes_a_symbolic_file(tmp_path):
    path = tmp_path / "a.onnx"
    command("convert", *YOLO, "--input-shape", "N,3,H,W", "-o", path)
    assert bench(path)["inputs"] == {"data": [1, 3, 128, 128]}
    report = bench(path, "--input-shape", "2,3,64,96", "--top", 2, "--threads", 1)
    assert report["inputs"] == {"data": [2, 3, 64, 96]} and len(report["layers"]) == 2
    assert "latency" in command("bench", path, "--seconds", 0).stdout
    assert "no input 'x'" in command("bench", path, "--input-shape", "x:1", status=1).stderr
    assert "legacy" in command("bench", path, "--tune", "cpu", status=2).stderr
