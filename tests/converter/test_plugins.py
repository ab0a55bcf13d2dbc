"""Users' own layers, as ONNX nodes and as NumPy functions."""

import re
import subprocess
import sys

import numpy as np
import pytest
from nets import ROOT, cfg, close, layer, noise, prototxt, python_ops, run

import ortops
from ortops.converter import caffe_layer, darknet_layer, numpy_layer, op, shapes
from ortops.testing import layer_model

CROPPED = prototxt(
    layer("Pooling", "small", extra="pooling_param { kernel_size: 5 }"),
    layer("Crop", "crop", "data small"),
)
DOCUMENTED = re.findall(r"```python\n(.*?Crop.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)


@pytest.mark.parametrize("index", [0, pytest.param(1, marks=python_ops)], ids=["nodes", "numpy"])
@pytest.mark.parametrize("shape", [[1, 3, 9, 12], ["N", 3, "H", "W"]])
def test_the_documented_centred_crops(index, shape):
    exec(DOCUMENTED[index], {})
    x = noise(1, 3, 9, 12)
    close(run(ortops.convert(CROPPED, input_shapes=shape), x)[0], x[..., 2:-2, 2:-2])


@python_ops
def test_a_stored_file_runs_wherever_its_plugin_is_loaded(tmp_path):
    (tmp_path / "crop.py").write_text(DOCUMENTED[1])
    (tmp_path / "net.prototxt").write_bytes(CROPPED)

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    python("-m", "ortops", "convert", "net.prototxt", "-o", "a.onnx", "--plugin", "crop.py")
    use = "import ortops, numpy as n; s = ortops.InferenceSession('a.onnx'); "
    use += "print(s.run(None, {'data': n.ones((1, 3, 8, 8), 'f')})[0].shape)"
    assert python("-c", "import crop; " + use).stdout == "(1, 3, 4, 4)\n"
    assert "load the plugin" in python("-c", use).stderr


def test_fields_and_weights_reach_a_new_layer():
    @caffe_layer("LeakyGain")
    def leaky_gain(layer, x, *, slope=0.5, shifts: list[float] = ()):
        return op.LeakyRelu(x, alpha=slope) * layer.weights(3, 1, 1) + sum(shifts)

    text = prototxt(
        layer("LeakyGain", "y", extra="leaky_gain_param { slope: 0.25 shifts: [1, 2] }")
    )
    x, gain = noise(1, 3, 8, 8), noise(3, 1, 1)
    close(run(ortops.convert(text, blobs={"y": [gain]}), x)[0], np.maximum(x, x / 4) * gain + 3)


def test_a_darknet_section_with_a_source():
    @darknet_layer("difference")
    def difference(x, source, *, gain: float = 1):
        return (x - source) * gain

    x, text = (
        noise(1, 3, 8, 8),
        cfg("[empty] [activation] activation=relu [difference] from=0 gain=2"),
    )
    close(run(ortops.convert(text), x)[0], (x.clip(0) - x) * 2)


@python_ops
def test_a_python_layer_reads_its_param_str():
    @caffe_layer("Python:Halves")
    @numpy_layer(outputs=2)
    def halves(x, *, at: int):
        return x[:, :at], x[:, at:]

    extra = "python_param { module: 'm' layer: 'Halves' param_str: \"'at': 1\" }"
    text, x = prototxt(layer("Python", "h", tops="a b", extra=extra)), noise(1, 3, 8, 8)
    a, b = run(ortops.convert(text), x)
    close(np.concatenate([a, b], 1), x)
    assert a.shape[1] == 1
    with pytest.raises(ortops.ConversionError, match="runs in Python"):
        ortops.convert(text, target="standard")


def test_a_failing_plugin_is_placed():
    caffe_layer("Broken")(lambda x: {}["key"])
    with pytest.raises(ortops.ConversionError, match=r":2: layer 'y' \(Broken\): KeyError"):
        ortops.convert(prototxt(layer("Broken", "y")))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "x // 2",
        "x % 2",
        "7 // x",
        "x ** 2",
        "abs(x) * (x >= 3)",
        "x * (x != 3) + (x == 1)",
        "x * (n == 5) + x * (n != 4)",
        "x * n",
        "x * (n * 0.5)",
        "x + n / 2",
        "x + (n - 8) // 2",
        "x + (1 - n) // 3 + -n % 3",
        "x + 11 // n + 11 % n + 1 / n",
        "x + n // 1.5",
    ],
)
def test_arithmetic_is_pythons(formula, symbolic):
    caffe_layer("Sums")(lambda x: eval(formula, {"x": x, "n": x.dims[1]}))
    x = np.float32([[-3, -0.5, 1, 3, 5]])
    model = layer_model("Sums", [1, "W" if symbolic else 5])
    close(run(model, x)[0], eval(formula, {"x": x, "n": 5}))


@pytest.mark.parametrize("factor", ["min(n, 4)", "2 if n == 4 else 3", "2 if n in (4, 5) else 3"])
def test_python_cannot_decide_on_a_symbolic_size(factor):
    caffe_layer("Decides")(lambda x: x * eval(factor, {"n": x.dims[1]}))
    with pytest.raises(ortops.ConversionError, match=r"shapes\.minimum"):
        layer_model("Decides", [1, "W"])


@python_ops
def test_functions_of_one_name_stay_apart():
    def scaling(factor):
        def forward(x):
            return x * factor

        return forward

    caffe_layer("Double")(numpy_layer(scaling(2)))
    caffe_layer("Negate")(numpy_layer(scaling(-1)))
    model = ortops.convert(prototxt(layer("Double", "a"), layer("Negate", "b")))
    x = noise(1, 3, 8, 8)
    close(run(model, x), [2 * x, -x])


def test_a_plugin_can_be_a_head_a_loss_or_a_dialect():
    darknet_layer("rows", role="head")(lambda x: shapes.reshape(x, [1, 8, 8]))
    model = ortops.convert(cfg("[rows]", shape=(1, 8, 8)), nms=True)
    assert [y.name for y in model.graph.output] == ["detections"]
    caffe_layer("Judge", role="loss")(lambda x: x)
    text = prototxt(layer("TanH", "y"), layer("Judge", "verdict", "y"))
    assert [y.name for y in ortops.convert(text).graph.output] == ["y"]
    caffe_layer.dialect("mine")("TanH")(lambda x: x * 2)
    x = noise(1, 3, 8, 8)
    close(run(ortops.convert(text, dialect="mine"), x)[0], 2 * x)
    close(run(ortops.convert(text), x)[0], np.tanh(x))
