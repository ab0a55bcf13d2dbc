"""OpenCV 5 and OpenVINO give ONNX Runtime's results, or refuse the file.

OpenCV 5 cannot share an environment with OpenCV 4: ORTOPS_OPENCV5_PYTHON names its interpreter.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from nets import PICTURE, SSD, YOLO, close, iou, layer, noise, prototxt, run
from PIL import Image
from runtimes.worker import REFUSED

import ortops
from ortops.core.pictures import read_picture

PIXELS = read_picture(PICTURE)
RGB = np.float32(Image.fromarray(PIXELS).resize((128, 128))).transpose(2, 0, 1)[None]
SCENES = {YOLO: RGB / 255, SSD: RGB[:, ::-1].copy()}
detectors = pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])


class RefusedError(Exception):
    pass


@pytest.fixture(params=["opencv", "openvino"])
def elsewhere(request, tmp_path):
    """Return a function that runs a model on several lists of inputs, in one session."""
    python = os.getenv("ORTOPS_OPENCV5_PYTHON") if request.param == "opencv" else sys.executable
    if not python:
        pytest.skip("ORTOPS_OPENCV5_PYTHON is not set")

    def results(model, *turns):
        ortops.save(model, tmp_path / "model.onnx")
        for turn, inputs in enumerate(turns):
            feeds = dict(zip((x.name for x in model.graph.input), inputs, strict=True))
            np.savez(tmp_path / f"feeds-{turn}.npz", **feeds)
        worker = [python, Path(__file__).with_name("worker.py"), request.param, tmp_path]
        names = [x.name for x in model.graph.output]
        done = subprocess.run([*worker, *names], capture_output=True, text=True)
        if done.returncode == REFUSED:
            raise RefusedError(done.stderr)
        assert done.returncode == 0, done.stderr
        return [list(np.load(tmp_path / f"results-{n}.npz").values()) for n in range(len(turns))]

    return results


def agree(elsewhere, model, *turns):
    """Return ONNX Runtime's first output for each turn, having compared all."""
    wanted = [run(model, *inputs) for inputs in turns]
    for got, want in zip(elsewhere(model, *turns), wanted, strict=True):
        for ours, theirs in zip(want, got, strict=True):
            close(theirs, ours, 1e-3)
    return [outputs[0] for outputs in wanted]


def confident(table):
    return table[0, 0][table[0, 0, :, 2] > 0.5]


@detectors
@pytest.mark.parametrize("opset", [13, 18])
def test_detections_then_none_then_again(elsewhere, pair, opset):
    model = ortops.convert(*pair, target="standard", nms=True, opset=opset)
    scene = SCENES[pair]
    found, none, _ = agree(elsewhere, model, [scene], [np.full_like(scene, scene.mean())], [scene])
    assert len(confident(found)) == 6
    assert none.tolist() == [[[[0, -1, -1, -1, -1, -1, -1]]]]


def test_heads_at_symbolic_sizes(elsewhere):
    model = ortops.convert(*YOLO, target="standard", input_shapes=["N", 3, "H", "W"])
    agree(elsewhere, model, [SCENES[YOLO]], [noise(2, 3, 96, 160, low=0)])


@detectors
def test_pictures_of_two_sizes(elsewhere, pair):
    model = ortops.convert(
        *pair, target="standard", nms=True, preprocess={"resize": "letterbox", "mean": 0}
    )
    whole, _ = agree(elsewhere, model, [PIXELS[None]], [PIXELS[None, :, :420]])
    assert len(confident(whole)) == 6


@detectors
@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_lower_precisions_keep_the_detections(elsewhere, pair, precision):
    options = {"precision": precision, "calibration": [SCENES[pair][..., ::-1]]}
    model = ortops.convert(*pair, target="standard", nms=True, **options)
    [[table]] = elsewhere(model, [SCENES[pair]])
    wanted = confident(run(ortops.convert(*pair, nms=True), SCENES[pair])[0])
    assert len(confident(table)) == len(wanted) == 6
    for row in wanted:
        assert max(iou(row[3:], other[3:]) for other in table[0, 0] if other[1] == row[1]) > 0.9


@detectors
def test_a_default_file_is_right_or_refused(elsewhere, pair):
    with contextlib.suppress(RefusedError):
        agree(elsewhere, ortops.convert(*pair), [SCENES[pair]])


@pytest.mark.filterwarnings("ignore:.*Darknet ignores the key")
def test_suppression_in_a_loop(elsewhere):
    definition = YOLO[0].read_text().replace("[region]", "[yolo]\nnms_kind=diounms")
    model = ortops.convert(definition.encode(), YOLO[1].read_bytes(), target="standard", nms=True)
    assert "Loop" in {node.op_type for node in model.graph.node}
    found, _ = agree(elsewhere, model, [SCENES[YOLO]], [np.full_like(RGB, 0.5)])
    assert len(confident(found)) > 1


def test_a_recurrent_layer(elsewhere):
    definition = prototxt(
        'input: "flags" input_shape { dim: [5, 2] }',
        layer("RNN", "rnn", "data flags", extra="recurrent_param { num_output: 4 }"),
        shape=(5, 2, 3),
    )
    blobs = {"rnn": [noise(4, 3), noise(4), noise(4, 4), noise(4, 4, seed=1), noise(4)]}
    model = ortops.convert(definition, blobs=blobs, target="standard")
    agree(elsewhere, model, [noise(5, 2, 3), np.ones((5, 2), np.float32)])


def test_prelu_in_float16(elsewhere):
    settings = "convolution_param { num_output: 3 kernel_size: 1 bias_term: false }"
    definition = prototxt(
        layer("Convolution", "a", extra=settings),
        layer("PReLU", "b", "a"),
        layer("Convolution", "c", "b", extra=settings),
    )
    blobs = {"a": [noise(3, 3, 1, 1)], "b": [noise(3)], "c": [noise(3, 3, 1, 1, seed=1)]}
    x, model = noise(1, 3, 8, 8), ortops.convert(definition, blobs=blobs, precision="float16")
    close(elsewhere(model, [x])[0][0], run(ortops.convert(definition, blobs=blobs), x)[0], 5e-3)


def test_bnll_far_from_zero(elsewhere):
    model = ortops.convert(prototxt(layer("BNLL", "out")), target="standard")
    agree(elsewhere, model, [noise(1, 3, 8, 8) * 200])


def test_boxes_without_area_all_survive(elsewhere):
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
    [table] = agree(elsewhere, ortops.convert(definition, target="standard"), inputs)
    assert table.shape == (1, 1, 3, 7)
