"""A Caffe net is fed as its data layer says, and never by a guess."""

import cv2
import numpy as np
import pytest
from nets import PICTURE, SSD, blob, close, command, layer, noise, prototxt, run

import ortops

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 34, 3), np.uint8)
BGR = PIXELS[..., ::-1].astype(np.float32)
SEEN = layer("Dropout", "seen")


def fed(fields, kind="Data", preprocess=True, **options):
    text = layer(kind, "feed", "", "data label", fields) + SEEN
    model = ortops.convert(text.encode(), preprocess=preprocess, **options)
    return run(model, PIXELS[None])[0][0].transpose(1, 2, 0)


def resizing(fields, more=""):
    return f"transform_param {{ {more} resize_param {{ height: 12 width: 12 {fields} }} }}"


@pytest.fixture
def mean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.binaryproto").write_bytes(blob(values := noise(1, 3, 8, 10) * 99))
    return values[0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    "options", [{"preprocess": True}, {"precision": "int8", "calibration": PICTURE}]
)
def test_an_unknown_mean_is_asked_for(options):
    with pytest.raises(ortops.ConversionError, match=r"(?s)does not say.*--mean 0 +raw pixels"):
        ortops.convert(*SSD, **options)


def test_a_stored_file_still_asks(tmp_path):
    command("convert", *SSD, "-o", model := tmp_path / "a.onnx")
    assert "--mean" in command("run", model, PICTURE, status=1).stderr
    assert "--mean" in command("verify", *SSD, PICTURE, status=1).stderr


def test_a_scale_alone_is_an_answer():
    model = ortops.convert(prototxt(SEEN, shape=(1, 3, 10, 34)), preprocess={"scale": 0.5})
    close(run(model, PIXELS[None])[0][0].transpose(1, 2, 0), BGR / 2)


@pytest.mark.parametrize(
    ("fields", "kind", "cause"),
    [
        ("", "HDF5Data", "does not say"),
        ("memory_data_param { channels: 3 height: 4 width: 4 }", "MemoryData", "does not say"),
        ("transform_param { mean_value: 1 std_value: 2 }", "Data", "'std_value'"),
        ('transform_param { mean_file: "/far/m.binaryproto" }', "Data", "m.binaryproto is not"),
        (resizing("interp_mode: LANCZOS4"), "AnnotatedData", "--interpolation"),
    ],
)
def test_what_cannot_be_honoured_is_refused(fields, kind, cause):
    with pytest.raises(ortops.ConversionError, match=cause):
        fed(fields, kind)
    fed(fields, kind, {"mean": 0, "interpolation": "linear"})


@pytest.mark.parametrize(
    "text",
    [
        'layer { type: "Data" top: "data" transform_param { %s } }',
        'layer { type: "Data" top: "data" data_param { %s } }',
    ],
)
def test_a_mean_file_has_the_size_of_the_stored_pictures(text, mean):
    text = text % 'crop_size: 4 mean_file: "m.binaryproto" scale: 0.5' + SEEN
    got = run(ortops.convert(text.encode(), preprocess=True), PIXELS[None])[0][0]
    close(got.transpose(1, 2, 0), (cv2.resize(BGR, (10, 8)) - mean)[2:6, 3:7] / 2, 1e-3)


def test_the_oldest_spellings(mean):
    text = b"""
    layers { top: "data" layer { type: "data" cropsize: 4 meanfile: "m.binaryproto" } }
    layers { bottom: "data" top: "seen" layer { name: "seen" type: "dropout" } }"""
    got = run(ortops.convert(text, preprocess=True), PIXELS[None])[0][0]
    close(got.transpose(1, 2, 0), (cv2.resize(BGR, (10, 8)) - mean)[2:6, 3:7], 1e-3)


def test_the_stored_size_comes_before_the_crop():
    fields = "transform_param { crop_size: 4 } image_data_param { new_height: 7 new_width: 9 }"
    close(fed(fields, "ImageData"), cv2.resize(BGR, (9, 7))[1:5, 2:6], 1e-3)
    larger = fed(fields, "ImageData", input_shapes=[1, 3, 8, 8])
    close(larger, cv2.resize(BGR, (18, 14))[3:11, 5:13], 1e-3)
    close(fed(fields, "ImageData", {"resize": "stretch"}), cv2.resize(BGR, (4, 4)), 1e-3)


@pytest.mark.parametrize(
    ("fields", "border", "colour"),
    [
        ("", cv2.BORDER_CONSTANT, 0),
        ("pad_value: [1, 20, 200]", cv2.BORDER_CONSTANT, (1, 20, 200)),
        ("pad_mode: MIRRORED", cv2.BORDER_REFLECT101, 0),
        ("pad_mode: REPEAT_NEAREST", cv2.BORDER_REPLICATE, 0),
    ],
)
def test_ssds_letterbox(fields, border, colour):
    got = fed(resizing(f"resize_mode: FIT_LARGE_SIZE_AND_PAD {fields}", "mean_value: 3"))
    want = cv2.copyMakeBorder(cv2.resize(BGR, (12, 3)), 4, 5, 0, 0, border, value=colour)
    close(got, want - 3, 1e-3)


def test_ssds_fit_of_the_smaller_side():
    want = cv2.resize(BGR, (40, 12))
    close(fed(resizing("resize_mode: FIT_SMALL_SIZE")), want, 1e-3)
    close(fed(resizing("resize_mode: FIT_SMALL_SIZE", "crop_size: 8")), want[2:10, 16:24], 1e-3)


@pytest.mark.parametrize("mode", ["LINEAR", "NEAREST", "CUBIC"])
def test_ssds_filters(mode):
    want = cv2.resize(BGR, (12, 12), interpolation=getattr(cv2, f"INTER_{mode}"))
    close(fed(resizing(f"interp_mode: {mode}")), want.clip(0, 255), 1e-2)
