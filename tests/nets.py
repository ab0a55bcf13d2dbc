"""Small legacy models written on the spot, and ways to run what they convert to."""

import struct
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from click.testing import CliRunner

import ortops
from ortops.cli import main
from ortops.inspection import inspect_legacy

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_models"
YOLO = (SAMPLES / "shapes-yolo.cfg", SAMPLES / "shapes-yolo.weights")
SSD = (SAMPLES / "shapes-ssd.prototxt", SAMPLES / "shapes-ssd.caffemodel")
PICTURE = SAMPLES / "shapes.png"
NAMES = SAMPLES / "shapes.names"
python_ops = pytest.mark.skipif(
    not find_spec("onnxruntime_extensions"), reason="it needs onnxruntime-extensions"
)


def noise(*shape, seed=0, low=-1, high=1):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def blob(array):
    array = np.asarray(array, "<f4")
    return field(5, array.tobytes()) + field(7, field(1, b"".join(map(varint, array.shape))))


def caffemodel(layers):
    """Encode {layer name: [arrays]}."""
    return field(1, b"net") + b"".join(
        field(100, field(1, name.encode()) + b"".join(field(7, blob(a)) for a in arrays))
        for name, arrays in layers.items()
    )


def layer(kind, name, bottoms="data", tops=None, extra=""):
    links = [f'bottom: "{b}"' for b in bottoms.split()]
    links += [f'top: "{t}"' for t in (name if tops is None else tops).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {extra} }}\n'


def prototxt(*layers, shape=(1, 3, 8, 8)):
    """The input is on line 1, and each layer on a line after it."""
    return f'input: "data" input_shape {{ dim: {list(shape)} }}\n{"".join(layers)}'.encode()


def cfg(*sections, shape=(3, 8, 8), net=""):
    """Sections are written with spaces for line breaks; the first starts on line 5."""
    header = "[net] channels={} height={} width={} ".format(*shape) + net
    return "".join(f"{word}\n" for word in " ".join([header, *sections]).split()).encode()


def darknet_weights(values, version=(0, 2, 5), counter="q"):
    return struct.pack(f"<iii{counter}", *version, 0) + np.asarray(values, "<f4").tobytes()


def weights_for(definition, seed=0, extra=0):
    """Positive, so that any of them can be a variance."""
    count = inspect_legacy(definition).parameters + extra
    return darknet_weights(noise(count, seed=seed, low=0.05, high=0.3))


def run(model, *inputs, stock=False):
    onnx.checker.check_model(model, full_check=True)
    content = model.SerializeToString()
    session = (
        ort.InferenceSession(content) if stock else ortops.InferenceSession(content, tune=False)
    )
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def shape_of(value):
    return [d.dim_value or d.dim_param or None for d in value.type.tensor_type.shape.dim]


def command(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def close(got, want, tolerance=1e-5):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def iou(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (
        np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - shared
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
