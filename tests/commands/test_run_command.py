import json

import numpy as np
import pytest
from nets import NAMES, PICTURE, SAMPLES, SSD, YOLO, command, iou, layer, prototxt
from PIL import Image

from ortops.core.pictures import read_picture

TRUTH = json.loads((SAMPLES / "shapes.json").read_text())


def check_finds_the_shapes(*arguments):
    (report,) = json.loads(command("run", *arguments, PICTURE, "--json").stdout)
    assert len(report["detections"]) == len(TRUTH)
    for truth in TRUTH:
        alike = [found["box"] for found in report["detections"] if found["label"] == truth["label"]]
        assert max(iou(np.array(box), np.array(truth["box"])) for box in alike) > 0.7


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("files", [SSD, YOLO, YOLO[::-1]], ids=["caffe", "darknet", "swapped"])
def test_a_legacy_pair(files, backend):
    check_finds_the_shapes(*files, "--labels", NAMES, "--backend", backend, "--mean", 0)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--nms",
        "--preprocess --picture bgr",
        "--nms --resize letterbox",
        "--input-shape N,3,H,W",
    ],
)
@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_a_converted_file_needs_no_other_flag(files, flags, tmp_path):
    flags += " --mean 0" + " --no-preprocess" * ("--p" not in flags and "--r" not in flags)
    command("convert", *files, "--labels", NAMES, "-o", tmp_path / "a.onnx", *flags.split())
    check_finds_the_shapes(tmp_path / "a.onnx")


def test_drawing(tmp_path):
    assert (
        "circle"
        in command("run", *YOLO, PICTURE, "--labels", NAMES, "-o", tmp_path / "a.png").stdout
    )
    changed = (read_picture(tmp_path / "a.png") != read_picture(PICTURE)).any(axis=2)
    assert 0.01 < changed.mean() < 0.2
    assert (
        "is an input"
        in command("run", *YOLO, tmp_path / "a.png", "-o", tmp_path / "a.png", status=1).stderr
    )


def test_a_bad_picture_does_not_cost_the_others(tmp_path):
    Image.new("RGB", (50, 40), "grey").save(blank := tmp_path / "blank.jpg")
    result = command(
        "run", *SSD, YOLO[0], blank, PICTURE, "--mean", 0, "-o", tmp_path / "out", status=1
    )
    assert "not a picture" in result.stderr
    assert "nothing found" in result.stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["blank.png", "shapes.png"]


def test_top_classes_with_mean_scale_and_channel_order(tmp_path):
    pool = layer("Pooling", "colour", extra="pooling_param { pool: AVE global_pooling: true }")
    (text := tmp_path / "a.prototxt").write_bytes(prototxt(pool))
    (names := tmp_path / "a.txt").write_text("first\nsecond\nthird\n")
    Image.new("RGB", (9, 5), (200, 100, 40)).save(picture := tmp_path / "a.png")
    command("convert", text, "--labels", names, "-o", model := tmp_path / "a.onnx")

    def top(*flags):
        (report,) = json.loads(command("run", model, picture, "--json", "--top", 2, *flags).stdout)
        return [(item["label"], round(item["score"])) for item in report["classes"]]

    assert top("--mean", 0) == [("third", 200), ("second", 100)]
    assert top("--channels", "rgb", "--mean", "180,0,0", "--scale", "1/2") == [
        ("second", 50),
        ("third", 20),
    ]


def test_settings_that_a_file_has_fixed_are_refused(tmp_path):
    command("convert", *YOLO, "--nms", "--preprocess", "-o", model := tmp_path / "a.onnx")
    assert "holds its preprocessing" in command("run", model, PICTURE, "--mean", 1, status=1).stderr
    assert (
        "thresholds are fixed"
        in command("run", model, PICTURE, "--threshold", 0.1, status=1).stderr
    )
    model.write_bytes(model.read_bytes()[:999])
    assert "truncated" in command("run", model, PICTURE, status=1).stderr
