"""Classes registered for a layer type."""

import cv2
import numpy as np
import pytest
from nets import caffemodel, layer, noise, prototxt

import ortops
from ortops import dnn

pytestmark = pytest.mark.filterwarnings("error")
pytest.importorskip("onnxruntime_extensions")

CROPS = prototxt(
    layer("Pooling", "half", extra="pooling_param { kernel_size: 2 stride: 2 }"),
    layer("Pooling", "third", extra="pooling_param { kernel_size: 3 stride: 3 }"),
    layer("Crop", "crop", "data half", "a"),
    layer("Crop", "crop", "a third", "b"),
    layer("Sigmoid", "edges", "b"),
)


class CentreCrop:
    def __init__(self, params, blobs):
        pass

    def getMemoryShapes(self, inputs):
        whole, part = inputs
        starts = [(a - b) // 2 for a, b in zip(whole[2:], part[2:], strict=True)]
        self.window = [slice(at, at + size) for at, size in zip(starts, part[2:], strict=True)]
        return [[*whole[:2], *part[2:]]]

    def forward(self, inputs):
        return [inputs[0][:, :, *self.window]]


@pytest.fixture
def register():
    """Register through cv2, as programs do; both OpenCV and ortops hear of it."""
    types = []
    yield lambda kind, cls: (types.append(kind), cv2.dnn_registerLayer(kind, cls))
    for kind in types:
        cv2.dnn_unregisterLayer(kind)


def test_a_class_replaces_a_built_in_layer_at_any_size(register, conversions, same):
    register("Crop", CentreCrop)
    ours, theirs = (m.readNetFromCaffe(bytearray(CROPS)) for m in (dnn, cv2.dnn))
    for size in [(12, 12), (17, 30), (25, 9), (12, 12)]:
        for net in (ours, theirs):
            net.setInput(noise(1, 3, *size))
        same(ours.forward(), theirs.forward())
    assert len(conversions) == 1
    assert not any(node.domain for node in ortops.convert(CROPS).graph.node)


def test_a_class_may_come_after_the_net_and_leave_again():
    early, late = dnn.readNetFromCaffe(CROPS), dnn.readNetFromCaffe(CROPS)
    early.setInput(x := noise(1, 3, 12, 12))
    late.setInput(x)
    dnn.dnn_registerLayer("Crop", CentreCrop)
    try:
        np.testing.assert_array_equal(early.forward("crop"), x[..., 3:9, 3:9])
    finally:
        dnn.dnn_unregisterLayer("Crop")
    np.testing.assert_array_equal(late.forward("crop"), x[..., :6, :6])


def test_a_class_gets_what_opencv_gives_it(register, same):
    seen = []

    class Pair:
        def __init__(self, params, blobs):
            seen.append((params, blobs))

        def getMemoryShapes(self, inputs):
            return inputs * 2

        def forward(self, inputs):
            return [inputs[0] + 1, -inputs[0]]

    register("Pair", Pair)
    fields = """crop_param { axis: 2 offset: 1 offset: 2 } power_param { scale: 0.5 }
        pooling_param { pool: AVE global_pooling: true } python_param { param_str: "3" }"""
    files = prototxt(layer("Pair", "pair", tops="a b", extra=fields))
    files = bytearray(files), bytearray(caffemodel({"pair": [noise(2, 3)]}))
    results = []
    for net in (m.readNetFromCaffe(*files) for m in (dnn, cv2.dnn)):
        net.setInput(noise(1, 3, 8, 8))
        results.append(net.forwardAndRetrieve(["pair"]))
    same(*results)
    same(*seen)


@pytest.mark.parametrize(
    ("forward", "kind", "message"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError, "zero"),
        (lambda _, x: x[:1], dnn.error, "forward gave"),
    ],
)
def test_a_failing_class_raises(forward, kind, message, register):
    register("Crop", type("Broken", (CentreCrop,), {"forward": forward}))
    net = dnn.readNetFromCaffe(CROPS)
    net.setInput(noise(1, 3, 12, 12))
    with pytest.raises(kind, match=message):
        net.forward()
