"""Describing and editing a net, beside OpenCV 4."""

import re

import cv2
import numpy as np
import onnx
import pytest
from dnn.test_net import DEFINITION, SECTIONS, WEIGHTS, both, contents, fed
from google.protobuf import text_format
from nets import SSD, YOLO, caffemodel, layer, noise, prototxt, weights_for

from ortops import dnn

pytestmark = pytest.mark.filterwarnings("error")

# OpenCV cannot tell the shapes of a Slice that has no points.
SLICED = DEFINITION.replace(b'type: "Slice"', b'type: "Slice" slice_param { slice_point: 2 }')
OTHERS = prototxt(
    layer("LRN", "across", extra="lrn_param { local_size: 3 }"),
    layer("LRN", "within", "across", extra="lrn_param { norm_region: WITHIN_CHANNEL }"),
    layer("Pooling", "mean", "within", extra="pooling_param { pool: AVE kernel_size: 2 }"),
    layer(
        "Deconvolution", "up", "mean", extra="convolution_param { num_output: 2 kernel_size: 2 }"
    ),
    layer("ELU", "elu", "up"),
    layer("Eltwise", "sum", "elu up"),
    layer("Power", "square", "sum", extra="power_param { power: 2 }"),
    layer("Pooling", "all", "square", extra="pooling_param { pool: AVE global_pooling: true }"),
)
NETS = {
    "ssd": (contents(SSD), (2, 3, 128, 96)),
    "yolo": (contents(YOLO), (1, 3, 64, 128)),
    "caffe": ((SLICED, WEIGHTS), (2, 3, 8, 8)),
    "others": ((OTHERS, caffemodel({"up": [noise(3, 2, 2, 2), noise(2)]})), (2, 3, 8, 8)),
    "darknet": ((SECTIONS, weights_for(SECTIONS)), (2, 3, 12, 8)),
}
X = noise(1, 3, 8, 8)


@pytest.mark.parametrize("name", NETS)
def test_shapes_operations_and_memory(name, same):
    files, shape = NETS[name]
    ours, theirs = both(*files)
    for number in range(len(theirs.getLayerNames()) + 1):
        for query in "getFLOPS", "getMemoryConsumption":
            got, want = (getattr(net, query)(number, shape) for net in (ours, theirs))
            assert got == want, (query, theirs.getLayer(number).type)
    same(ours.getLayersShapes(shape), theirs.getLayersShapes(shape))
    same(ours.getLayersShapes(netInputShapes=[shape]), theirs.getLayersShapes([shape]))
    same(ours.getFLOPS(netInputShape=shape), theirs.getFLOPS(netInputShape=shape))
    same(ours.getFLOPS(layerId=1, netInputShapes=[shape]), theirs.getFLOPS(1, [shape]))
    same(ours.getMemoryConsumption(shape), theirs.getMemoryConsumption(shape))
    _, inputs, outputs = theirs.getLayersShapes(shape)
    same(ours.getLayerShapes([shape], [cv2.CV_32F], 1), (inputs[1], outputs[1]))


def test_dumps(tmp_path):
    texts, nodes = [], []
    for net in fed(both(*NETS["others"][0]), X):
        net.enableFusion(False)
        net.dumpToFile(str(tmp_path / "net.dot"))
        net.dumpToPbtxt(str(tmp_path / "net.pbtxt"))
        assert (tmp_path / "net.dot").read_text() == net.dump()
        texts.append(sorted(re.findall(r'".*" -> ".*"|output: [\d x]+', net.dump())))
        pbtxt = (tmp_path / "net.pbtxt").read_text()
        nodes.append(re.findall(r'name: "(.*)"\s+op_type: "(.*)"', pbtxt))
    assert set(texts[0]) == set(texts[1])
    assert nodes[0][:-1] == nodes[1] != []  # OpenCV leaves the last layer out
    dnn.readNetFromCaffe(SLICED, WEIGHTS).dumpToPbtxt(path := tmp_path / "ours.pbtxt")
    assert text_format.Parse(path.read_text(), onnx.ModelProto()).graph.input[0].name == "data"


def test_keywords_of_layers_and_params(same):
    nets = fed(both(DEFINITION, WEIGHTS), X)
    for net in nets:
        net.setParam(layerName="x", numParam=1, blob=net.getParam(layer=1, numParam=1) + 1)
        net.setHalideScheduler("unused")
    same(*(net.forward() for net in nets))
    same(*(net.getParam(layerName="x") for net in nets))
    same(*((net.getLayer(layerName="x").type, net.getLayer(layerId=2).name) for net in nets))
    same(*(net.getLayer(1).preferableTarget for net in nets))
    same(*(net.getLayersCount("__NetInputLayer__") for net in nets))
    same(*(net.getLayer(1).getDefaultName() for net in nets))
    for number, name in (0, "data"), (0, "other"), (1, "data"):
        same(*(net.getLayer(number).outputNameToIndex(name) for net in nets))


def test_a_yolo_heads_blob_is_its_anchors(same):
    same(*(net.getLayer(net.getLayerNames()[-1]).blobs for net in both(*contents(YOLO))))


def test_inputs_can_be_renamed_and_given_a_shape(same):
    nets = both(b'input: "a"' + layer("ReLU", "relu", "a").encode())
    for net in nets:
        net.setInputsNames(["picture"])
        net.setInputShape("picture", (1, 3, 4, 6))
    for _ in range(2):  # a model takes the declared size, or else that of the input
        models = dnn.Model(nets[0]), cv2.dnn.Model(nets[1])
        same(*(model.predict(np.ones((9, 9, 3), np.uint8)) for model in models))
        same(*(net.forward() for net in fed(nets, X, "picture")))


@pytest.mark.parametrize("name", ["caffe", "darknet"])
def test_layers_can_be_appended(name, same):
    files, shape = NETS[name]
    nets, ids = fed(both(*files), noise(*shape)), []
    for net in nets:
        ids.append(net.addLayerToPrev("scaled", "Power", cv2.CV_32F, {"scale": 2.5, "shift": 1}))
        net.addLayer("soft", "Softmax", cv2.CV_32F, {"axis": 1})
        net.connect("scaled", "soft")
    same(*ids)
    for query in "forward", "getLayerNames", "getUnconnectedOutLayersNames":
        same(*(getattr(net, query)() for net in nets))
    assert len(both(*files)[0].getLayerNames()) == ids[0] - 1


def test_register_output(same):
    nets = fed(both(SLICED, WEIGHTS), X)
    same(*((net.registerOutput("right", 3, 1), net.registerOutput("relu", 2, 0)) for net in nets))
    for query in "forward", "getLayerNames", "getUnconnectedOutLayersNames":
        same(*(getattr(net, query)() for net in nets))


@pytest.mark.parametrize("dtype", [cv2.CV_32F, cv2.CV_8S])
def test_quantize(dtype, same):
    definition = prototxt(
        layer("Convolution", "maps", extra="convolution_param { num_output: 16 kernel_size: 3 }"),
        layer("ReLU", "relu", "maps"),
    )
    weights, batch = caffemodel({"maps": [noise(16, 3, 3, 3), noise(16)]}), noise(4, 3, 8, 8)
    floats = both(definition, weights)
    ours, theirs = (net.quantize([batch], dtype, dtype) for net in floats)
    same(ours.getInputDetails(), theirs.getInputDetails(), 1e-5)
    same(ours.getOutputDetails(), theirs.getOutputDetails(), 1e-5)
    (scale,), (zero,) = theirs.getInputDetails()
    x = np.int8((batch / scale + zero).round().clip(-128, 127)) if dtype == cv2.CV_8S else batch
    got, want = (net.forward() for net in fed([ours, theirs], x))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    # Two quantisers round differently, so each is held to the float net.
    exact = fed(floats, batch)[1].forward()
    (scale,), (zero,) = theirs.getOutputDetails()
    for y in got, want:
        y = (np.float32(y) - zero) * scale if dtype == cv2.CV_8S else y
        assert 1e-4 < np.sqrt(np.mean((y - exact) ** 2)) / exact.std() < 0.03
