"""What the tests of both precisions share."""

import json

import numpy as np
import onnx
from nets import PICTURE, SSD, YOLO, iou, layer, noise, prototxt, run

import ortops
from ortops.core.pictures import read_picture

PIXELS = read_picture(PICTURE)
# The same shapes in other places, colours and sizes, so that PIXELS itself is unseen.
OTHERS = [PIXELS[:, ::-1, ::-1], PIXELS[20:, 200:, [1, 2, 0]], 255 - PIXELS[:300, :440]]
OTHER_OPTIONS = [
    {},
    {"tune": "cpu"},
    {"target": "standard", "opset": 13},
    {"input_shapes": ["N", 3, "H", "W"]},
]
DETECTORS = {"yolo": YOLO, "ssd": SSD}
WIDTH = 32
SHAPE = (1, WIDTH, 28, 28)


def stack(*gains, between=""):
    """A chain of 3x3 convolutions conv0, conv1... with weights that scale by these gains."""
    layers, blobs, last = [], {}, "data"
    for index, gain in enumerate(gains):
        settings = f"convolution_param {{ num_output: {WIDTH} kernel_size: 3 pad: 1 }}"
        layers.append(layer("Convolution", name := f"conv{index}", last, extra=settings))
        if between and index < len(gains) - 1:
            layers.append(layer(between, f"after{index}", name, name))
        weights = noise(WIDTH, WIDTH, 3, 3, seed=index) * gain / 10
        blobs[last := name] = [weights, np.zeros(WIDTH)]
    return {"definition": prototxt(*layers, shape=SHAPE), "blobs": blobs}


def arrays(count=8, **limits):
    return [noise(*SHAPE, seed=100 + seed, **limits) for seed in range(count)]


def error(net, model, x):
    """The RMS of what `model` gives less what the float32 conversion does, over the latter's."""
    [want], [got] = run(ortops.convert(**net), x), run(model, x)
    return np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want))


def recorded(model, key):
    return json.loads({entry.key: entry.value for entry in model.metadata_props}[f"ortops.{key}"])


def types_of(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return {name: onnx.helper.tensor_dtype_to_np_dtype(kind) for name, kind in types.items()}


def assert_same_detections(got, want):
    got, want = (table[0, 0][table[0, 0, :, 2] > 0.5] for table in (got, want))
    assert len(got) == len(want) == 6
    for row in want:
        twin = max(got, key=lambda other: iou(row[3:], other[3:]))
        assert twin[1] == row[1] and abs(twin[2] - row[2]) < 0.05 and iou(row[3:], twin[3:]) > 0.9
