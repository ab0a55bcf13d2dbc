import hashlib
import json
import os
import subprocess
import sys

import pytest
from nets import NAMES, SSD, YOLO, cfg

import ortops

SHAPES = ["circle", "square", "triangle"]


def metadata(*files, **options):
    return {p.key: json.loads(p.value) for p in ortops.convert(*files, **options).metadata_props}


def test_a_file_describes_itself():
    stored = metadata(*YOLO, labels=NAMES, nms=True)
    assert stored["ortops.task"] == "detection"
    assert stored["ortops.labels"] == SHAPES
    assert stored["ortops.preprocess"]["channels"] == "rgb"
    assert stored["ortops.options"]["nms"] == {"score_threshold": 0.25, "iou_threshold": 0.45}
    for role, path in zip(("definition", "weights"), YOLO, strict=True):
        assert (
            stored["ortops.sources"][role]["sha256"]
            == hashlib.sha256(path.read_bytes()).hexdigest()
        )


@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_the_same_inputs_give_the_same_bytes_in_any_process(files, tmp_path):
    for seed in "12":
        arguments = [
            "convert",
            *files,
            "--nms",
            "--mean=0",
            "--tune",
            "cpu",
            "-o",
            tmp_path / seed,
        ]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "ortops", *arguments], env=environment, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        SHAPES,
        ["background", *SHAPES],
        [*SHAPES, "background"],
        dict(enumerate(SHAPES)),
        b"\xef\xbb\xbfcircle\r\nsquare \r\n\ttriangle",
        b"circle\n\nsquare\n\ntriangle\n\n",
        b"circle\nsquare\n\ntriangle\n",
        b'item { name: "b" label: 0 display_name: "background" }\n'
        b'item { name: "triangle" label: 3 }\n'
        b'item { name: "circle" label: 1 }\nitem { name: "square" label: 2 }',
    ],
)
def test_label_files_as_people_save_them(labels):
    assert metadata(*SSD, labels=labels)["ortops.labels"] == ["background", *SHAPES]


def test_labels_of_another_model():
    with pytest.raises(ortops.ConversionError, match="names 2 classes, but the model has 3"):
        metadata(*YOLO, labels=SHAPES[:2])
    with pytest.raises(ortops.ConversionError, match="names 6 classes, but the model has 3"):
        metadata(*YOLO, labels=SHAPES * 2)
    with pytest.raises(ortops.ConversionError, match="names 3 classes, but the model has 4"):
        metadata(*SSD, labels=["__background__", *SHAPES[:2]])


def test_a_darknet_classifier_takes_the_start_of_a_long_list():
    with pytest.warns(ortops.ConversionWarning, match="names 6 classes"):
        stored = metadata(cfg("[avgpool]", "[softmax]"), labels=list("abcdef"))
    assert stored["ortops.labels"] == list("abc")


def test_a_background_that_the_model_lacks_shifts_no_name():
    assert metadata(*YOLO, labels=["__background__", *SHAPES])["ortops.labels"] == SHAPES


@pytest.mark.parametrize("encoding", ["gbk", "latin-1", "utf-16"])
def test_labels_in_another_encoding_are_refused(encoding):
    text = "圆形\n方形\n三角形" if encoding == "gbk" else "cercle\ncarré\ntriangle"
    assert metadata(*YOLO, labels=text.encode())["ortops.labels"] == text.split()
    with pytest.raises(ortops.ConversionError, match="save it as UTF-8"):
        metadata(*YOLO, labels=text.encode(encoding))
