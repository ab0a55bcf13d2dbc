"""Each net here is one 1x1 convolution, whose weights or bias are changed by a known amount."""

import numpy as np
import onnx_ir as ir
import pytest
from nets import cfg, darknet_weights, layer, noise, prototxt

from ortops.converter import Options, describe_drift, lower, read
from ortops.converter.passes.precision.drift import Baseline


def drift(files, samples, gain=1, offset=0, **options):
    conversion = lower(read(*files), Options.of(**options))
    baseline = Baseline(conversion.model, conversion.decoding, [{"data": x} for x in samples])
    [node] = (node for node in conversion.model.graph if node.op_type == "Conv")
    _, weights, bias = node.inputs
    for value, array in (
        (weights, weights.const_value.numpy() * gain),
        (bias, bias.const_value.numpy() + offset),
    ):
        value.const_value = ir.tensor(np.float32(array), name=value.name)
    return baseline.compare(conversion.model)


def caffe(samples, *after, **changes):
    channels = samples[0].shape[1]
    settings = f"convolution_param {{ num_output: {channels} kernel_size: 1 }}"
    text = prototxt(layer("Convolution", "conv", extra=settings), *after, shape=samples[0].shape)
    blobs = {"conv": [np.eye(channels)[..., None, None], np.zeros(channels)]}
    return drift([text], samples, blobs=blobs, input_shapes=samples[0].shape, **changes)


@pytest.mark.parametrize(
    ("gain", "error", "fine"), [(1, 0, True), (1.04, 0.04, True), (1.1, 0.1, False)]
)
def test_plain_values_are_judged_by_their_rms(gain, error, fine):
    found = caffe([noise(1, 4, 16, 16)], gain=gain)
    assert found.figures == {"conv": {"error": error}}
    assert (found.excess <= 1) == fine


def test_a_level_does_not_hide_the_loss_of_what_varies():
    found = caffe([noise(1, 4, 16, 16) + 20], offset=0.2)
    assert found.figures["conv"]["error"] == 0.01 and found.excess > 1


def test_a_new_infinity_is_never_tolerated():
    found = caffe([noise(1, 4, 16, 16)], offset=np.inf)
    assert found.excess == np.inf
    assert "no longer finite" in describe_drift(found.figures["conv"])


@pytest.mark.parametrize(
    "after", [[layer("Softmax", "prob", "conv")], []], ids=["scores", "logits"]
)
def test_a_classifier_is_judged_by_the_margin_of_its_top_class(after):
    logits = np.float32(
        [[2, -2, -30, -40], [-1, 3, -40, -30], [0.1, 0, -35, -30], [-30, 1, 4, -40]]
    )
    samples = logits[:, None, :, None, None]
    # The RMS is large, but no decision rests on the last class.
    harmless = caffe(samples, *after, offset=[0, 0, 0, 2])
    [figures] = harmless.figures.values()
    assert harmless.excess < 1 and (figures["same"], figures["shift"]) == (4, 0)
    harmful = caffe(samples, *after, offset=[0, 0.8, 0, 0])
    [figures] = harmful.figures.values()
    assert harmful.excess > 1 and figures["shift"] == 0.2
    assert "same top class for 3 of 4" in describe_drift(figures)


def test_coordinates_are_not_taken_for_logits():
    samples = [noise(1, 8, 1, 1, seed=seed, low=0.4, high=0.6) for seed in range(8)]
    found = caffe(samples, offset=0.02)
    assert found.figures["conv"].keys() == {"error"} and found.excess > 1


@pytest.mark.parametrize(
    ("field", "offset", "kept", "fine"),
    [
        (4, 0.1, 2, True),
        (4, 0.5, 2, False),
        (4, -2, 0, False),
        (2, 0.03, 2, True),
        (2, 0.3, 0, False),
    ],
)
def test_a_detector_is_judged_by_scores_and_boxes_before_suppression(field, offset, kept, fine):
    head = "[convolutional] filters=6 size=1 activation=linear [yolo] classes=1 num=1 anchors=2,2"
    files = cfg(head, shape=(6, 32, 32)), darknet_weights([*np.zeros(6), *np.eye(6).flat])
    x = np.zeros((1, 6, 32, 32), np.float32)
    x[0, 4], x[0, 5] = noise(32, 32) * 3 - 8, 9  # a background that must not dilute the measure
    x[0, 4, 3, 3] = x[0, 4, 20, 9] = 0.2
    found = drift(files, [x], offset=np.eye(6)[field] * offset)
    [figures] = found.figures.values()
    assert (figures["detections"], figures["kept"], found.excess <= 1) == (2, kept, fine)
    assert figures["shift"] == pytest.approx(abs(offset) / 4 * (field == 4), rel=0.15)
