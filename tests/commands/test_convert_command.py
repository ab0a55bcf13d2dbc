import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from nets import (
    NAMES,
    PICTURE,
    SSD,
    YOLO,
    cfg,
    close,
    command,
    layer,
    noise,
    prototxt,
    run,
    shape_of,
)

import ortops


def test_the_summary(tmp_path):
    lines = command("convert", *YOLO, "-o", tmp_path / "a.onnx").stdout.split("\n")
    assert lines[0].split(None, 1) == ["input", "data  float32 [1, 3, 128, 128]"]
    assert lines[1].split(None, 1) == ["output", "region_12  float32 [1, 128, 8]"]
    assert lines[2] == "custom ops 1 x ai.ortops::Reorg"
    assert "MiB" in lines[3]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--input-shape data:N,3,H,W --opset 13",
            {"input_shapes": ["N", 3, "H", "W"], "opset": 13},
        ),
        (
            "--input-shape 2x3x64x64 --target standard",
            {"input_shapes": [2, 3, 64, 64], "target": "standard"},
        ),
        ("--outputs conv_1 --outputs reorg_8", {"outputs": ["conv_1", "reorg_8"]}),
        ("--nms --preprocess --tune cpu", {"nms": True, "preprocess": True, "tune": "cpu"}),
        ("--scale 1/128 --mean 1,2,3", {"preprocess": {"scale": 1 / 128, "mean": [1, 2, 3]}}),
        (
            "--resize letterbox --picture bgr",
            {"preprocess": {"resize": "letterbox", "picture": "bgr"}},
        ),
        ("--mean 5 --no-preprocess", {}),
    ],
)
def test_flags_mean_the_apis_options(flags, options, tmp_path):
    command("convert", *YOLO, "-o", tmp_path / "a.onnx", *flags.split())
    assert onnx.load(tmp_path / "a.onnx").graph == ortops.convert(*YOLO, **options).graph


def test_blobs_from_npy_files(tmp_path):
    (text := tmp_path / "a.prototxt").write_bytes(
        prototxt(layer("Scale", "s", extra="scale_param { bias_term: true }"))
    )
    np.save(tmp_path / "gain.npy", np.full(3, 2))
    np.save(tmp_path / "shift.npy", np.full(3, 5))
    blobs = ["--blob", f"s={tmp_path}/gain.npy", "--blob", f"s={tmp_path}/shift.npy"]
    command("convert", text, *blobs, "-o", tmp_path / "a.onnx")
    close(run(onnx.load(tmp_path / "a.onnx"), x := noise(1, 3, 8, 8))[0], x * 2 + 5)


def test_a_refusal_exits_1_and_keeps_the_old_file(tmp_path):
    (old := tmp_path / "a.onnx").write_bytes(b"old")
    result = command("convert", YOLO[0], SSD[1], "-o", old, status=1)
    assert result.stderr.startswith(f"error: {SSD[1]}: it does not start like")
    assert old.read_bytes() == b"old"
    assert (
        "No such folder" in command("convert", *YOLO, "-o", tmp_path / "no/a.onnx", status=1).stderr
    )


@pytest.mark.parametrize(
    "flags", [[], ["-o", "a", "--input-shape", "1,?"], ["-o", "a", "--scale", "x"]]
)
def test_wrong_usage_exits_2(flags):
    assert "Usage:" in command("convert", *YOLO, *flags, status=2).stderr


def test_an_input_is_never_overwritten(tmp_path):
    (names := tmp_path / "a.names").write_bytes(NAMES.read_bytes())
    assert (
        "one of the inputs"
        in command("convert", *YOLO, "--labels", names, "-o", names, status=1).stderr
    )
    assert names.read_bytes() == NAMES.read_bytes()


def test_no_file_that_a_conversion_reads_is_overwritten(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (photo := photos / "a.png").write_bytes(PICTURE.read_bytes())
    (tree := tmp_path / "a.tree").write_text("a -1\nb -1\nc -1\n")
    (text := tmp_path / "a.cfg").write_bytes(cfg("[softmax] tree=a.tree", shape=(3, 1, 1)))
    np.save(mean := tmp_path / "mean.npy", [1, 2, 3])
    for path, arguments in {
        photo: [*YOLO, "--precision", "int8", "--calibration", photos],
        tree: [text],
        mean: [*YOLO, "--mean", mean],
    }.items():
        before = path.read_bytes()
        command("convert", *arguments, "-o", path, status=1)
        assert path.read_bytes() == before


def test_names_are_printed_as_plain_text(tmp_path):
    (text := tmp_path / "a.prototxt").write_bytes(prototxt(layer("ReLU", "[bold]\\033[31m:smile:")))
    for result in (
        command("convert", text, "-o", tmp_path / "a.onnx"),
        command("inspect", text),
        command("inspect", tmp_path / "a.onnx"),
    ):
        assert r"[bold]\x1b[31m:smile:" in result.stdout
        assert "\x1b" not in result.output
    assert shape_of(onnx.load(tmp_path / "a.onnx").graph.output[0]) == [1, 3, 8, 8]


def test_help_loads_nothing_heavy():
    code = "import sys, ortops.cli; print(*{'numpy', 'onnx', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_devices_lists_numpy_first():
    assert json.loads(command("devices", "--json").stdout)[0]["backend"] == "numpy"
