"""Ultralytics itself finds our detections in a file of its layout. It is installed by hand."""

import json
import os
import subprocess

import pytest
from nets import NAMES, PICTURE, SSD, YOLO, iou
from runtimes.toolchains import FOLDER

import ortops

PYTHON = FOLDER / "ultralytics/bin/python"
PROGRAM = """
import sys
from ultralytics import YOLO
print(YOLO(sys.argv[1])(sys.argv[2], verbose=False)[0].to_json().replace("\\n", ""))
"""


@pytest.mark.skipif(not PYTHON.exists(), reason="see tests/runtimes/install.sh")
@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])
def test_it_finds_the_same_things(pair, tmp_path):
    labels = NAMES if pair is YOLO else SSD[0].with_suffix(".names")
    settings = {"mean": 0, "resize": "letterbox"}
    options = {"labels": labels, "preprocess": settings | {"in_graph": False}}
    model = ortops.convert(*pair, target="standard", layout="ultralytics", **options)
    ortops.save(model, path := tmp_path / "model.onnx")
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "ORT_DISABLE_TELEMETRY": "1"}
    environment = os.environ | offline | {"YOLO_CONFIG_DIR": str(tmp_path)}
    printed = subprocess.check_output([PYTHON, "-c", PROGRAM, path, PICTURE], env=environment)
    theirs = [d for d in json.loads(printed.splitlines()[-1]) if d["confidence"] > 0.5]
    ours = ortops.load(*pair, labels=labels, preprocess=settings, score_threshold=0.5)(PICTURE)
    assert len(theirs) == len(ours.boxes) >= 5
    for box, label in zip(ours.boxes, ours.labels, strict=True):
        assert max(iou(box, list(d["box"].values())) for d in theirs if d["name"] == label) > 0.85
