import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from nets import NAMES, PICTURE, SAMPLES, SSD, YOLO, command, iou, layer, prototxt, python_ops
from PIL import Image

from ortops.core.pictures import read_picture

TRUTH = json.loads((SAMPLES / "shapes.json").read_text())


def check_finds_the_shapes(*arguments):
    (report,) = json.loads(command("run", *arguments, PICTURE, "--json").stdout)
    assert len(report["detections"]) == len(TRUTH)
    for truth in TRUTH:
        alike = [found["box"] for found in report["detections"] if found["label"] == truth["label"]]
        assert max(iou(np.array(box), np.array(truth["box"])) for box in alike) > 0.7


@pytest.mark.parametrize("backend", ["auto", pytest.param("numpy", marks=python_ops)])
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
        "one of the inputs"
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
    model.write_bytes(model.read_bytes()[:999])
    assert "truncated" in command("run", model, PICTURE, status=1).stderr


def test_a_folder_is_drawn_without_replacing_anything(tmp_path):
    (photos := tmp_path / "photos/deep").mkdir(parents=True)
    shutil.copy(PICTURE, photos / "a.png")
    for name in "a.jpg", ".hidden.jpg":
        Image.open(PICTURE).convert("RGB").save(photos / name)
    (photos / "notes.txt").write_text("not a picture")
    for _ in range(2):  # the drawings are not taken for pictures
        done = command("run", *YOLO, photos.parent, "-o", f"{photos.parent}/marked/", "--json")
        drawings = [os.path.relpath(r["drawing"], photos.parent) for r in json.loads(done.stdout)]
        assert drawings == ["marked/deep/a.png", "marked/deep/a-2.png"]
    assert "a-2.png" in command("run", *YOLO, photos / "a.jpg", "-o", photos).stdout
    assert (photos / "a.png").read_bytes() == PICTURE.read_bytes()


def test_results_outlive_a_failed_drawing(tmp_path):
    done = command("run", *YOLO, PICTURE, "-o", tmp_path / "a.xyz", "--json", status=1)
    assert "a.xyz" in done.stderr and json.loads(done.stdout)[0]["detections"]
    assert not list(tmp_path.iterdir())


def test_darknets_data_file_gives_the_labels(tmp_path):
    (data := tmp_path / "obj.data").write_bytes(b"classes= 3\r\nnames = C:\\data\\obj.names\r\n")
    assert "obj.names" in command("run", data, *YOLO, PICTURE, status=1).stderr
    shutil.copy(NAMES, tmp_path / "obj.names")
    check_finds_the_shapes(data, *YOLO)


def test_labels_that_the_terminal_cannot_show(tmp_path):
    (names := tmp_path / "zh.names").write_text("圆\n方\n角\n", "utf-8")
    line = [sys.executable, "-m", "ortops", "run", *YOLO, PICTURE, "--labels", names]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u5706" in subprocess.run(line, env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_a_video(suffix, tmp_path):
    video = pytest.importorskip("ortops.running.video", exc_type=ImportError)
    picture = Image.open(PICTURE).convert("RGB").resize((321, 241))
    frames = [picture, Image.new("RGB", picture.size, "grey"), picture]
    clip, marked = tmp_path / f"clip{suffix}", tmp_path / f"marked{suffix}"
    video.write_video(clip, zip([0, 0.1, 0.2], frames, strict=True), video.Fraction(10))
    done = command("run", *YOLO, clip, "-o", marked, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    got = [(line["frame"], line["time"], len(line["detections"])) for line in lines]
    assert got == [(0, 0, len(TRUTH)), (1, 0.1, 0), (2, 0.2, len(TRUTH))]
    with video.Video(clip) as before, video.Video(marked) as after:
        pairs = list(zip(before, after, strict=True))
    assert [b.time for _, b in pairs] == pytest.approx([0, 0.1, 0.2])
    changed = [(abs(a.pixels - b.pixels.astype(int)) > 60).mean() for a, b in pairs]
    assert changed[0] > 0.01 > changed[1]

    (tmp_path / "bad.mp4").write_text("no video")
    done = command("run", *YOLO, tmp_path / "bad.mp4", clip, PICTURE, "--json", status=1)
    assert "bad.mp4" in done.stderr and len(done.stdout.splitlines()) == 4


def test_a_missing_device_is_an_error():
    listed = json.loads(command("devices", "--json").stdout)
    assert {"cpu", "cuda:0", "webgpu"} <= {row["backend"] for row in listed}
    assert "cuda:99" in command("run", *YOLO, PICTURE, "--device", "cuda:99", status=1).stderr


def test_clashing_runtimes_get_their_repair_command(monkeypatch):
    monkeypatch.setattr("ortops.installation.runtime_clash", lambda: "to repair this, run: X")
    assert "run: X" in command("devices").stderr
    assert "run: X" in command("run", *YOLO, PICTURE, "--device", "cuda:99", status=1).stderr
