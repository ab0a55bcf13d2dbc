import numpy as np
import onnx
import pytest
from nets import SSD, YOLO, close, command, layer, noise, prototxt, run
from onnx.reference import ReferenceEvaluator
from precision.lowered import (
    DETECTORS,
    OTHER_OPTIONS,
    PIXELS,
    SHAPE,
    arrays,
    assert_same_detections,
    error,
    recorded,
    stack,
    types_of,
)

import ortops


def halved_convolutions(model):
    types = types_of(model)
    convolutions = (node for node in model.graph.node if node.op_type == "Conv")
    return [types[node.output[0]] == np.float16 for node in convolutions]


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("options", OTHER_OPTIONS, ids=str)
def test_the_file_halves_and_the_detections_stay(name, options):
    options = {"nms": True, "preprocess": {"mean": 0}, **options}
    full = ortops.convert(*DETECTORS[name], **options)
    half = ortops.convert(*DETECTORS[name], precision="float16", **options)
    assert half.ByteSize() < 0.6 * full.ByteSize()
    assert (half.graph.input, half.graph.output) == (full.graph.input, full.graph.output)
    assert_same_detections(run(half, PIXELS[None])[0], run(full, PIXELS[None])[0])


@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])
def test_convolutions_are_halved_but_not_decoding_or_custom_ops(pair):
    model = ortops.convert(*pair, precision="float16")
    types = types_of(model)
    assert all(halved_convolutions(model))
    exact = [n for n in model.graph.node if n.domain or n.op_type in ("Exp", "Softmax", "TopK")]
    assert any(node.domain for node in exact)
    assert all(types.get(name) != np.float16 for node in exact for name in node.input)


def test_for_the_cpu_only_the_storage_is_halved():
    model = ortops.convert(*YOLO, precision="float16", tune="cpu")
    assert not any(halved_convolutions(model))


@pytest.mark.parametrize(
    ("gains", "halved"),
    [
        ((1, 1, 1), [True, True, True]),
        ((1, 1e3, 1e-3, 1), [True, False, False, True]),  # activations too large
        ((1e-2, 3e-3, 3e-3, 1e3, 1e3), [True, True, False, False, True]),  # activations too small
        ((1, 1e8, 1e-8, 1), [True, False, False, True]),  # weights too large, and too small
    ],
)
def test_what_does_not_fit_stays_float32(gains, halved):
    net, x = stack(*gains), noise(*SHAPE, low=0, high=255)
    model = ortops.convert(**net, precision="float16")
    assert halved_convolutions(model) == halved
    # The reference implementation really computes in float16; a CPU provider may not.
    [got], [want] = ReferenceEvaluator(model).run(None, {"data": x}), run(ortops.convert(**net), x)
    close(got / want.std(), want / want.std(), 0.02)


def test_samples_show_a_range_that_generated_input_would_miss():
    net, large = stack(1, 1), arrays(2, low=-1e6, high=1e6)
    assert (
        error(net, ortops.convert(**net, precision="float16", calibration=large), large[0]) < 2e-3
    )


def test_indices_are_not_rounded():
    definition = prototxt(
        layer("Reshape", "words", extra="reshape_param { shape { dim: -1 } }"),
        layer("Embed", "vectors", "words", extra="embed_param { input_dim: 3000 num_output: 8 }"),
        layer("InnerProduct", "out", "vectors", extra="inner_product_param { num_output: 4 }"),
        shape=(1, 2),
    )
    blobs = {"vectors": [noise(3000, 8), noise(8)], "out": [noise(4, 8), noise(4)]}
    net = {"definition": definition, "blobs": blobs}
    model = ortops.convert(**net, precision="float16")
    assert error(net, model, np.float32([[2049, 2999]])) < 2e-3
    assert model.ByteSize() < 0.55 * ortops.convert(**net).ByteSize()


def test_scores_that_are_all_alike_are_no_collapse():
    definition = prototxt(layer("InnerProduct", "out", extra="inner_product_param{num_output: 4}"))
    net = {"definition": definition, "blobs": {"out": [np.full((4, 192), 0.01), np.zeros(4)]}}
    assert error(net, ortops.convert(**net, precision="float16"), noise(1, 3, 8, 8, low=0)) < 2e-3


def test_a_net_without_weights_is_left_as_it_is():
    definition = prototxt(layer("Exp", "out"))
    assert ortops.convert(definition, precision="float16").graph == ortops.convert(definition).graph


def test_the_command_reports_the_drift_and_gives_the_same_bytes(tmp_path):
    said = command("convert", *YOLO, "-o", tmp_path / "a.onnx", "--precision", "float16").stdout
    model = onnx.load(tmp_path / "a.onnx")
    assert model == ortops.convert(*YOLO, precision="float16")
    figures = recorded(model, "drift")["region_12"]
    assert 0 < figures["error"] < 0.01
    assert f"a score near 0.5 moves by {figures['shift']:.2g}" in said
