import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from nets import PICTURE, SSD, YOLO, cfg, command, layer, noise, prototxt, run, weights_for

import ortops
from ortops.converter import darknet_layer, picture_feeder, read
from ortops.core.pictures import read_picture
from ortops.verification import verify, verify_converted

X = noise(2, 3, 5, 6)
NET = prototxt(
    layer("ReLU", "a"),
    layer("TanH", "b", "a"),
    layer("Power", "c", "b", extra="power_param { scale: 2 }"),
)
RECORDED = {"c": 2 * np.tanh(X.clip(0)), "data": X, "b": np.tanh(X.clip(0)), "a": X.clip(0)}


def test_a_recorded_reference(tmp_path):
    (text := tmp_path / "a.prototxt").write_bytes(NET)
    np.savez(reference := tmp_path / "a.npz", **RECORDED, a_split_0=X)
    printed = command("verify", text, "--reference", reference).stdout
    assert "All 3 tensors agree" in printed
    assert "not compared: a_split_0" in printed
    np.savez(reference, **RECORDED | {"c": X, "b": RECORDED["b"] * 1.01})
    report = json.loads(
        command("verify", text, "--reference", reference, "--json", status=1).stdout
    )
    assert report["first_divergence"] == "b"
    assert [item["agrees"] for item in report["comparisons"]] == [True, False, False]


def test_a_converted_file(tmp_path):
    (text := tmp_path / "a.prototxt").write_bytes(NET)
    command("convert", text, "--input-shape", "N,3,H,W", "-o", model := tmp_path / "a.onnx")
    for factor, status in ((1, 0), (2, 1)):
        np.savez(reference := tmp_path / "a.npz", data=X, c=RECORDED["c"] * factor)
        command("verify", model, "--reference", reference, status=status)


@pytest.mark.parametrize("wrong", [np.full(X.shape, np.nan), X.clip(0).reshape(2, 3, 6, 5)])
def test_nan_and_other_shapes_diverge(wrong):
    assert verify(NET, reference={"data": X, "a": wrong}).first_divergence.layer == "a"


def test_a_reference_that_proves_nothing_is_refused():
    with pytest.raises(ValueError, match="names no tensor"):
        verify(NET, reference={"data": X, "zzz": X})
    with pytest.raises(ValueError, match="lacks the input 'data'"):
        verify(NET, reference={"a": X})


def test_opencv_on_a_picture():
    assert "agree with OpenCV 4" in command("verify", *SSD, PICTURE, "--mean", 0).stdout


@pytest.mark.parametrize("picture", [[], [PICTURE]])
def test_opencvs_epsilon_is_allowed_for(picture):
    assert "agree with OpenCV 4" in command("verify", *YOLO, *picture).stdout


@pytest.mark.parametrize(
    ("kind", "section"), [("shortcut", "from=-2 activation=linear"), ("maxpool", "size=1 stride=1")]
)
def test_our_own_fault_is_not_put_down_to_opencv(kind, section, monkeypatch):
    rule = darknet_layer[kind]
    wrong = functools.wraps(rule.function)(lambda *a, **k: -rule.function(*a, **k))
    monkeypatch.setitem(darknet_layer._rules, kind, replace(rule, function=wrong))
    conv = "[convolutional] batch_normalize=1 filters=4 size=1 stride=1 activation=leaky"
    text = cfg(conv, conv, f"[{kind}] {section}")
    report = verify(text, weights_for(text))
    assert (report.first_divergence.layer, report.known_difference) == (f"{kind}_2", None)


def test_external_data_in_another_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("ortops.saving.PROTOBUF_LIMIT", 1000)
    model, x = ortops.convert(*YOLO), noise(1, 3, 128, 128)
    assert len(ortops.save(model, tmp_path / "a.onnx")) == 2
    np.savez(tmp_path / "a.npz", data=x, **{model.graph.output[0].name: run(model, x)[0]})
    command("verify", tmp_path / "a.onnx", "--reference", tmp_path / "a.npz")


def test_opencvs_known_differences_are_named():
    conv = "[convolutional] filters=4 size=3 stride=1 pad=1 activation=leaky"
    text = cfg(conv, "[maxpool] size=2 stride=2", conv, "dilation=2")
    report = verify(text, weights_for(text))
    assert (report.first_divergence.layer, report.known_difference) == (
        "conv_2",
        "It ignores dilation",
    )


@pytest.mark.parametrize(
    "form",
    [{"max_detections": 64}, *({"layout": k} for k in ("raw", "boxes", "ultralytics"))],
    ids=str,
)
@pytest.mark.parametrize("files", [SSD, YOLO], ids=["caffe", "darknet"])
def test_a_file_in_any_layout(files, form):
    x = picture_feeder([1, 3, 128, 128], read(*files).picture_settings() | {"mean": 0})(
        read_picture(PICTURE)
    )
    original = ortops.convert(*files, nms="max_detections" in form)
    name, (want,) = original.graph.output[0].name, run(original, x)
    fed = {"mean": [3, 2, 1], "scale": 0.9, "in_graph": False}
    model = ortops.convert(*files, **form, preprocess=fed)
    assert not verify_converted(model, {"data": x, name: want}).first_divergence
    assert verify_converted(
        model, {"data": x, name: want * [1, 1, 1, 1.1, *[1] * (want.shape[-1] - 4)]}
    ).first_divergence
