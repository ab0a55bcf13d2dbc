import logging
import re

import numpy as np
import onnx
import pytest
from nets import (
    SSD,
    YOLO,
    caffemodel,
    close,
    command,
    layer,
    noise,
    prototxt,
    run,
)
from PIL import Image
from precision.lowered import (
    DETECTORS,
    OTHER_OPTIONS,
    OTHERS,
    PIXELS,
    SHAPE,
    arrays,
    assert_same_detections,
    error,
    recorded,
    stack,
)

import ortops
from ortops.ops import extensions


def int8(calibration, *files, **options):
    return ortops.convert(*files, precision="int8", calibration=calibration, **options)


def quantized_layers(model):
    unpacked = {n.output[0] for n in model.graph.node if n.op_type == "DequantizeLinear"}
    nodes = (n for n in model.graph.node if n.op_type == "Conv" and n.input[1] in unpacked)
    return [node.name.partition("/")[0] for node in nodes]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for name, pixels in zip(("a.png", "b.PNG", "c.bmp"), OTHERS, strict=True):
        Image.fromarray(pixels).save(folder / name)
    for name in ("a.txt", "._a.png"):
        (folder / name).write_text("not a picture")
    return folder


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("options", OTHER_OPTIONS, ids=str)
def test_detections_stay_on_an_unseen_picture(name, options):
    options = {"nms": True, "preprocess": {"mean": 0}, **options}
    full = ortops.convert(*DETECTORS[name], **options)
    small = int8(OTHERS, *DETECTORS[name], **options)
    assert small.ByteSize() < 0.5 * full.ByteSize()
    assert (small.graph.input, small.graph.output) == (full.graph.input, full.graph.output)
    assert_same_detections(run(small, PIXELS[None])[0], run(full, PIXELS[None])[0])


def test_a_folder_paths_and_pixels_give_the_same_graph(folder, tmp_path):
    flags = "--nms", "--precision", "int8", "--calibration", folder
    said = command("convert", *YOLO, "-o", tmp_path / "a.onnx", *flags).stdout
    model = onnx.load(tmp_path / "a.onnx")
    paths = [str(folder / "a.png"), folder / "b.PNG", (folder / "c.bmp").read_bytes()]
    assert int8(folder, *YOLO, nms=True).SerializeToString() == model.SerializeToString()
    for calibration in (paths, iter(OTHERS)):
        assert int8(calibration, *YOLO, nms=True).graph == model.graph
    with pytest.raises(ortops.ConversionError, match="is the model's calibration sample 1"):
        ortops.save(model, folder / "a.png")
    assert re.search(r"speed +\d+\.\dx float32's", said)
    figures = recorded(model, "drift")["detections"]
    assert figures["kept"] == figures["detections"] > 6
    assert f"kept {figures['kept']} of {figures['kept']}" in said


@pytest.mark.parametrize("in_graph", [False, True])
def test_pictures_are_prepared_as_the_metadata_says(folder, in_graph):
    def ranges(picture, in_graph):
        settings = {"mean": [90, 10, 0], "scale": 0.9, "picture": picture, "in_graph": in_graph}
        graph = int8(folder, *SSD, preprocess=settings, target="standard").graph
        scales = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
        return sorted(onnx.numpy_helper.to_array(t) for t in graph.initializer if t.name in scales)

    want = ranges("rgb", True)
    assert want
    np.testing.assert_allclose(ranges("bgr", in_graph), want, rtol=1e-4)


def test_the_drift_is_what_a_user_would_measure(caplog):
    net, [x] = stack(1, 1, 1, between="ReLU"), arrays(1)
    with caplog.at_level(logging.INFO, "ortops"):
        model = int8([x], **net)
    assert recorded(model, "drift")["conv2"]["error"] == pytest.approx(error(net, model, x), 0.06)
    assert "'conv2' moved by" in caplog.text


def test_wide_layers_compute_in_int8_and_narrow_ones_are_only_stored_in_it():
    wide = int8(arrays(), **stack(1, 1, 1, between="ReLU"))
    assert quantized_layers(wide) == ["conv0", "conv1"]  # the last gives unrounded results
    narrow = int8(OTHERS, *SSD, preprocess={"mean": 0})
    assert recorded(narrow, "options")["int8"]["computed"] == 0
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in narrow.graph.initializer}


def test_a_sensitive_layer_stays_in_float():
    net = stack(*[1] * 14)
    # Two channels that differ little, and a reader that takes their difference.
    writer, reader = (net["blobs"][name][0] for name in ("conv3", "conv4"))
    writer[1] = writer[0] + writer[1] / 200
    reader[:, 0] = -(200 * reader[:, 1])
    reader[:, 1] *= 200
    model = int8(arrays(), **net)
    assert len(quantized_layers(model)) >= 4
    assert not {"conv3", "conv4"} & set(quantized_layers(model))
    assert error(net, model, noise(*SHAPE)) < 0.05


@pytest.mark.parametrize("opset", [13, 19, 21])
@pytest.mark.parametrize("target", ["onnxruntime", "standard"])
def test_other_opsets(opset, target):
    net = stack(1, 1, 1, between="ReLU") | {"opset": opset, "target": target}
    model = int8(arrays(2), **net)
    assert quantized_layers(model) and error(net, model, noise(*SHAPE)) < 0.05


def test_the_newest_opset_works_or_the_refusal_names_one_that_does():
    net, opset = stack(1, 1, 1), onnx.defs.onnx_opset_version()
    for _ in range(3):  # the runtime may lack the opset, and then its QuantizeLinear
        try:
            model = int8(arrays(2), **net, opset=opset)
        except ortops.ConversionError as refusal:
            opset = int(re.search(r"(?:and|int8 needs) (\d+)", str(refusal))[1])
    assert quantized_layers(model) and opset >= 21


def test_the_extensions_are_not_needed(monkeypatch):
    monkeypatch.setattr(extensions, "installed", lambda: False)
    monkeypatch.setattr(extensions, "add_library", None)
    assert quantized_layers(int8(OTHERS, *YOLO, target="standard"))


def test_a_net_that_bears_no_int8_is_refused_and_nothing_is_written(tmp_path):
    net = stack(1)
    net["blobs"]["conv0"][0][:, 0] *= 1e4  # huge weights on a channel that is always faint
    x = noise(*SHAPE)
    x[:, 0] /= 1e4
    (tmp_path / "a.prototxt").write_bytes(net["definition"])
    (tmp_path / "a.caffemodel").write_bytes(caffemodel(net["blobs"]))
    np.save(tmp_path / "x.npy", x)
    files = tmp_path / "a.prototxt", tmp_path / "a.caffemodel", "-o", tmp_path / "a.onnx"
    flags = "--precision", "int8", "--calibration", tmp_path
    assert "collapse" in command("convert", *files, *flags, status=1).stderr
    assert not (tmp_path / "a.onnx").exists()


def test_several_inputs_take_mappings():
    definition = prototxt(
        'input: "other" input_shape { dim: [2, 64] }',
        layer("Eltwise", "sum", "data other"),
        layer("InnerProduct", "out", "sum", extra="inner_product_param { num_output: 32 }"),
        shape=(2, 64),
    )
    net = {"definition": definition, "blobs": {"out": [noise(32, 64), noise(32)]}}
    samples = [{"data": noise(2, 64, seed=n), "other": noise(64, seed=n + 50)} for n in range(16)]
    inputs = noise(2, 64, seed=98), noise(2, 64, seed=99)
    close(run(int8(samples, **net), *inputs)[0], run(ortops.convert(**net), *inputs)[0], 0.25)
    with pytest.raises(ortops.ConversionError, match="must map 'data', 'other'"):
        int8([noise(2, 64)], **net)


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        (None, "needs calibration"),
        ([], "is empty"),
        (7, "not int"),
        ("missing.png", "missing.png: cannot read"),
        (b"text", "not a picture"),
        ([np.full((40, 40, 3), (9, 99, 200), np.uint8)], "blank"),
        ([noise(1, 3, 64, 64)], r"is float32 \[1, 3, 64, 64\], but the input 'data' takes"),
        ([np.full((3, 128, 128), np.nan)], "NaN"),
        ([{"input": noise(1, 3, 128, 128)}], "no array for the input 'data'"),
    ],
)
def test_bad_calibration_is_refused(calibration, message):
    with pytest.raises(ortops.ConversionError, match=message):
        int8(calibration, *YOLO)


def test_other_refusals(tmp_path):
    with pytest.raises(ortops.ConversionError, match="holds no pictures"):
        int8(tmp_path, *YOLO)
    with pytest.raises(ortops.ConversionError, match="goes with the precision int8"):
        ortops.convert(*YOLO, calibration=OTHERS)
    with pytest.raises(ortops.ConversionError, match="needs a convolution"):
        int8([noise(1, 3, 8, 8)], prototxt(layer("ReLU", "out")))
