"""Each construct that some toolchain refused or got wrong, run in that toolchain."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from nets import cfg, close, layer, noise, prototxt, run, weights_for
from reference.cases import CASES
from runtimes.toolchains import within

import ortops

pytestmark = pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
REFERENCE_CASES = {
    "opencv4": """caffe/deconvolution caffe/lrn-within caffe/mvn caffe/normalize
        caffe/greentea caffe/pool-ave-divisor caffe/pool-last-window caffe/synopsys
        darknet/connected darknet/shortcut-sizes""",
    "ncnn": """caffe/pool-floor darknet/activations-smooth darknet/local-avgpool
        darknet/maxpool-odd-input darknet/maxpool-padding darknet/maxpool-stride1
        darknet/reorg3d-reverse darknet/shortcut-several darknet/jde""",
    "mnn": """caffe/c3d-1-0 caffe/deformable-convolution caffe/detection-inverted-boxes
        caffe/detectnet caffe/greentea caffe/opencv-functions caffe/pool-nd caffe/rtpose-layers
        darknet/reorg3d-reverse darknet/reorg-flatten-extra""",
    "opencv5": "caffe/rnn caffe/detection-inverted-boxes darknet/shortcut-sizes",
    "openvino": "caffe/rnn caffe/detection-inverted-boxes",
    "tensorrt": "caffe/deconvolution",
    "web": "darknet/ultralytics",
}
CONVOLUTION = "[convolutional] filters=%d size=%d stride=%d pad=1 activation=linear"
ONE_PICTURE_NETS = {
    "gaussian": [CONVOLUTION % (11, 1, 1), "[Gaussian_yolo] classes=2"],
    "reorg3d": [CONVOLUTION % (4, 1, 1), "[reorg3d] stride=2"],
    "reorg": [CONVOLUTION % (4, 1, 1), "[reorg] stride=2"],
    "smaller": [CONVOLUTION % (4, 1, 1), CONVOLUTION % (6, 3, 2), "[shortcut] from=0"],
}


def standard(name, **options):
    """Return a reference case's standard file, and its inputs."""
    [case] = [case for case in CASES if case.name == name]
    inputs = case.inputs()
    options |= case.spec.get("options", {})
    shapes = {name: x.shape for name, x in inputs.items()}
    model = ortops.convert(
        case.definition, case.weights(), target="standard", input_shapes=shapes, **options
    )
    return model, [inputs[x.name] for x in model.graph.input]


@pytest.mark.parametrize(
    ("toolchain", "name"),
    [(toolchain, name) for toolchain, names in REFERENCE_CASES.items() for name in names.split()],
    indirect=["toolchain"],
)
def test_reference_cases(toolchain, name):
    assert toolchain.disagreement(*standard(name)) <= 1


@pytest.mark.parametrize("options", [{}, {"max_detections": 20}], ids=["table", "fixed"])
def test_no_where_lets_mnn_read_past_its_last_operand(options):
    """What MNN finds there differs from run to run, so the sizes are checked in its place."""
    model, inputs = standard("caffe/detection-inverted-boxes", **options)
    names = [
        name
        for node in model.graph.node
        if node.op_type == "Where"
        for name in (*node.input[1:], *node.output)
    ]
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    feeds = {x.name: values for x, values in zip(model.graph.input, inputs, strict=True)}
    values = ort.InferenceSession(model.SerializeToString()).run(names, feeds)
    sizes = np.reshape([x.size for x in values], (-1, 3))
    assert len(sizes)
    for chosen, other, result in sizes:
        assert chosen < result or other in (1, result)


@within("ncnn")
@pytest.mark.parametrize("name", ONE_PICTURE_NETS)
def test_picking_channels_and_pixels(toolchain, name):
    definition = cfg(*ONE_PICTURE_NETS[name], shape=(3, 8, 12))
    model = ortops.convert(definition, weights_for(definition), target="standard")
    assert toolchain.disagreement(model, [noise(1, 3, 8, 12)]) <= 1


@within("opencv4")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("sides", [(1, 1), (1, 5), (5, 1)])
def test_depthwise_on_a_thin_map(toolchain, sides, stride):
    definition = cfg(CONVOLUTION % (8, 3, stride) + " groups=8", shape=(8, *sides))
    files, x = (definition, weights_for(definition)), noise(1, 8, *sides)
    model = ortops.convert(*files, target="standard", input_shapes=x.shape)
    close(run(model, x)[0], run(ortops.convert(*files, input_shapes=x.shape), x)[0])
    assert toolchain.disagreement(model, [x]) <= 1


@within("rknn litert ncnn opencv4")
def test_oversized_and_overhanging_pools(toolchain):
    pools = "[maxpool] size=13 stride=1", "[local_avgpool] size=2 stride=2"
    definition = cfg(CONVOLUTION % (4, 1, 1), *pools, shape=(3, 11, 11))
    model = ortops.convert(definition, weights_for(definition), target="standard")
    x = noise(1, 3, 11, 11) ** 9  # so that few pixels stand out
    close(run(model, x)[0], run(ortops.convert(definition, weights_for(definition)), x)[0])
    assert toolchain.disagreement(model, [x]) <= 1


def convolution(name, bottom="data"):
    settings = "convolution_param { num_output: 3 kernel_size: 1 bias_term: false }"
    return layer("Convolution", name, bottom, extra=settings)


@within("ncnn")
def test_normalize_across_channels(toolchain):
    settings = "norm_param { across_spatial: false }"
    definition = prototxt(convolution("a"), layer("Normalize", "b", "a", extra=settings))
    blobs = {"a": [noise(3, 3, 1, 1)], "b": [noise(1)]}
    model = ortops.convert(definition, blobs=blobs, target="standard")
    assert toolchain.disagreement(model, [noise(1, 3, 8, 8)]) <= 1


@within("ncnn")
@pytest.mark.parametrize(
    "last",
    [
        layer("Tile", "b", "a", extra="tile_param { axis: 2 tiles: 3 }"),
        layer("Reduction", "b", "a", extra="reduction_param { axis: 3 }"),
    ],
    ids=["tile", "reduction"],
)
def test_along_one_side_of_a_map(toolchain, last):
    blobs = {"a": [noise(3, 3, 1, 1)]}
    model = ortops.convert(prototxt(convolution("a"), last), blobs=blobs, target="standard")
    assert toolchain.disagreement(model, [noise(1, 3, 8, 8)]) <= 1


@within("opencv5 openvino")
def test_prelu_in_float16(toolchain):
    definition = prototxt(convolution("a"), layer("PReLU", "b", "a"), convolution("c", "b"))
    blobs = {"a": [noise(3, 3, 1, 1)], "b": [noise(3)], "c": [noise(3, 3, 1, 1, seed=1)]}
    x, model = noise(1, 3, 8, 8), ortops.convert(definition, blobs=blobs, precision="float16")
    [[got]] = toolchain.results(model, [x])
    close(got, run(ortops.convert(definition, blobs=blobs), x)[0], 5e-3)


@within("opencv5 openvino")
def test_bnll_far_from_zero(toolchain):
    model = ortops.convert(prototxt(layer("BNLL", "out")), target="standard")
    assert toolchain.disagreement(model, [noise(1, 3, 8, 8) * 200]) <= 1


@within("mnn opencv5 openvino")
def test_boxes_without_area_all_survive(toolchain):
    settings = "num_classes: 2 confidence_threshold: 0.1 variance_encoded_in_target: true"
    definition = prototxt(
        'input: "scores" input_shape { dim: [1, 6] }',
        'input: "priors" input_shape { dim: [1, 2, 12] }',
        layer(
            "DetectionOutput",
            "out",
            "data scores priors",
            extra=f"detection_output_param {{ {settings} }}",
        ),
        shape=(1, 12),
    )
    inverted = np.float32([[0.5, 0.5, 0.1, 0.1, 0.9, 0.9, 0.6, 0.6, 0.3, 0.3, 0.2, 0.2]])
    inputs = inverted, np.float32([[0, 0.9, 0, 0.8, 0, 0.7]]), np.zeros((1, 2, 12), np.float32)
    model = ortops.convert(definition, target="standard")
    assert run(model, *inputs)[0].shape == (1, 1, 3, 7)
    assert toolchain.disagreement(model, inputs) <= 1
