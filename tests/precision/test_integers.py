"""The integer form of each operation, wherever it can run and whether or not that would pay."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from nets import cfg, darknet_weights, layer, noise, prototxt
from precision.lowered import SHAPE, error, stack

import ortops
from ortops.converter.passes.precision.int8.operations import Filters
from ortops.converter.passes.precision.int8.placement import Placement
from ortops.converter.passes.precision.int8.rounding import round_filters
from ortops.inspection import inspect_legacy


@pytest.fixture(autouse=True)
def _everywhere(monkeypatch):
    monkeypatch.setattr(Placement, "choose", lambda self: list(self.operations))
    monkeypatch.setattr(Placement, "within", lambda *_: pytest.fail("the drift is too high"))


def conv(filters=16, activation="relu", size=3, more=""):
    return f"[convolutional] filters={filters} size={size} pad=1 activation={activation} {more}"


HEAD = conv(6, "linear", 1)
NETS = {
    "leaky": [conv(16, "leaky"), conv(16, "leaky")],
    "mish": [conv(16, "mish"), conv(16, "mish", 1)],
    "swish": [conv(16, "swish")],
    "relu6": [conv(24, "relu6"), conv(24, "relu6", more="groups=24")],
    "odd widths": [conv(5), conv(5, more="groups=5"), conv(19), "[maxpool] size=2 stride=2"],
    "groups": [conv(16), conv(8, more="groups=2")],
    "shortcut": [conv(), conv(16, "linear"), "[shortcut] from=-2 activation=relu"],
    "routes": [conv(32), "[route] layers=-1 groups=2 group_id=1", conv(), "[route] layers=-1,-3"],
    "mixed route": [conv(), conv(16, "linear"), "[route] layers=-1,-2 [upsample] stride=2"],
    "gate": [conv(), "[avgpool]", conv(16, "logistic", 1), "[scale_channels] from=-3"],
    "strided stem": [conv(16, size=7, more="stride=2")],
    "wide stem": [conv(64)],
}


def darknet(sections, width=16):
    definition = cfg(*sections, HEAD, shape=(3, 12, width))
    values = noise(inspect_legacy(definition).parameters) / 3
    return {"definition": definition, "weights": darknet_weights(values)}


def kernels(model, folder):
    """The operators that ONNX Runtime makes of a model."""
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "a.onnx"), 3
    ort.InferenceSession(model.SerializeToString(), options)
    return [node.op_type for node in onnx.load(folder / "a.onnx").graph.node]


def constants(model, op_type, position):
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    names = (n.input[position] for n in model.graph.node if n.op_type == op_type)
    return [onnx.numpy_helper.to_array(stored[name]) for name in names if name in stored]


@pytest.mark.parametrize("name", NETS)
def test_the_runtime_stays_in_integers_from_the_picture_to_the_last_layer(name, tmp_path):
    net = darknet(NETS[name])
    model = ortops.convert(**net, precision="int8", calibration=noise(16, 3, 12, 16))
    assert error(net, model, noise(1, 3, 12, 16, seed=1)) < 0.035
    found = kernels(model, tmp_path)
    assert [found.count(kind) for kind in ("QuantizeLinear", "QGemm")] == [1, 1]
    assert not {"Conv", "FusedConv", "DequantizeLinear"} & set(found)
    assert found.count("Transpose") <= 2


@pytest.mark.parametrize("name", ["leaky", "mish", "relu6", "shortcut", "mixed route"])
def test_the_standard_form_is_symmetric(name):
    net = darknet(NETS[name])
    model = ortops.convert(
        **net, precision="int8", calibration=noise(16, 3, 12, 16), target="standard"
    )
    assert error(net, model, noise(1, 3, 12, 16, seed=1)) < 0.05
    zeros = constants(model, "QuantizeLinear", 2) + constants(model, "DequantizeLinear", 2)
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert {array.dtype.name for array in constants(model, "DequantizeLinear", 0)} == {"int8"}


@pytest.mark.parametrize("shape", [[1, 3, 12, 15], [2, 3, 12, 16], ["N", 3, "H", "W"]], ids=str)
def test_other_input_shapes(shape, tmp_path):
    net = darknet(NETS["odd widths"]) | {"input_shapes": shape}
    sizes = [
        size if isinstance(size, int) else 2 + 8 * bool(axis) for axis, size in enumerate(shape)
    ]
    samples = noise(16, *sizes[1:]) if shape[0] != "N" else noise(16, 3, 20, 20)
    model = ortops.convert(**net, precision="int8", calibration=samples)
    assert error(net, model, noise(*sizes, seed=1)) < 0.035
    assert "DequantizeLinear" not in kernels(model, tmp_path)


def test_caffe_layers_between_convolutions(tmp_path):
    def convolution(name, bottom):
        return layer(
            "Convolution", name, bottom, extra="convolution_param { num_output: 16 kernel_size: 3 }"
        )

    definition = prototxt(
        convolution("a", "data"),
        layer("Pooling", "mean", "a", extra="pooling_param { pool: AVE kernel_size: 2 stride: 2 }"),
        layer("Scale", "scaled", "mean", extra="scale_param { bias_term: true }"),
        layer("ReLU", "positive", "scaled"),
        convolution("b", "positive"),
        layer("PReLU", "bent", "b"),
        layer("InnerProduct", "hidden", "bent", extra="inner_product_param { num_output: 20 }"),
        layer("ReLU", "relu", "hidden"),
        layer("InnerProduct", "out", "relu", extra="inner_product_param { num_output: 30 }"),
        shape=(1, 3, 14, 14),
    )
    shapes = {
        "a": (16, 3, 3, 3),
        "scaled": (16,),
        "b": (16, 16, 3, 3),
        "hidden": (20, 256),
        "out": (30, 20),
    }
    blobs = {
        name: [noise(*shape) / 4, noise(shape[0], seed=1) / 9] for name, shape in shapes.items()
    }
    net = {"definition": definition, "blobs": blobs | {"bent": [noise(16)]}}
    model = ortops.convert(**net, precision="int8", calibration=noise(64, 3, 14, 14))
    assert error(net, model, noise(1, 3, 14, 14, seed=1)) < 0.04
    found = kernels(model, tmp_path)
    assert (found.count("QLinearConv"), found.count("QGemm")) == (4, 2)


def test_equalization_saves_a_faint_channel():
    net, gains = stack(1, 1, 1, between="ReLU"), np.geomspace(1, 60, 32)
    net["blobs"]["conv0"][0] = net["blobs"]["conv0"][0] * gains[:, None, None, None]
    net["blobs"]["conv1"][0] = net["blobs"]["conv1"][0] / gains[:, None, None]
    model = ortops.convert(**net, precision="int8", calibration=noise(16, *SHAPE[1:]))
    assert error(net, model, noise(1, *SHAPE[1:], seed=1)) < 0.05  # one step for all gives 0.15


@pytest.mark.parametrize("shape", [(8, 32, 3, 3), (8, 3, 3, 3), (8, 7)], ids=str)
def test_no_pair_of_products_can_saturate_without_vnni(shape):
    weights = np.random.default_rng(0).standard_t(4, shape).astype(np.float32)
    weights[0] = 0.1
    rounded, _ = round_filters(Filters(weights, np.zeros(8)), np.zeros(shape[1]), 1)
    rows = np.moveaxis(rounded.weights, 1, -1).reshape(8, -1).astype(int)
    assert np.abs(rows[:, :-1:2] + rows[:, 1::2]).max() * 255 < 2**15
    assert np.median(np.abs(rows).max(axis=1)) > 90  # seven bits would end at 64


def test_rounding_leaves_the_mean_and_smooth_pictures_alone():
    weights, means = noise(64, 8, 3, 3), noise(8, low=0)
    rounded, steps = round_filters(Filters(weights, np.zeros(64)), means, 1)
    errors = rounded.weights - weights / steps[:, None, None, None]
    assert errors.sum(axis=(2, 3)).std() < 0.6  # nine independent errors would give 0.87
    np.testing.assert_allclose(errors.sum(axis=(2, 3)) @ means * steps, -rounded.bias, atol=1e-5)


def test_a_dead_filter_keeps_its_bias():
    net = stack(1, 1)
    net["blobs"]["conv0"][0][:2] *= [[[[0]]], [[[1e-12]]]]
    net["blobs"]["conv0"][1][:2] = 2
    model = ortops.convert(**net, precision="int8", calibration=noise(16, *SHAPE[1:]))
    assert error(net, model, noise(1, *SHAPE[1:], seed=1)) < 0.02
