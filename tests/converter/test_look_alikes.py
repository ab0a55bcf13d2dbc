"""Forks reuse names. What only looks like a known layer is not taken for it."""

import pytest
from nets import close, layer, noise, run

import ortops
from ortops.inspection import inspect_legacy

DATA = 'input: "data" input_shape { dim: [1, 8, 4, 4] }'
GROUPED = "[net]\nwidth=4\nheight=4\nchannels=4\n[convolutional]\nfilters=4\nsize=1\ngroup={}\n"


def problems(text, **options):
    return " ".join(inspect_legacy(text.encode(), **options).problems)


def test_a_python_class_in_another_module_is_asked_about():
    net = DATA + layer("Python", "n", extra='python_param { module: "m" layer: "NormalizeLayer" }')
    assert 'dialect="deep_retrieval"' in problems(net)
    assert not problems(net, dialect="deep_retrieval")


@pytest.mark.parametrize(
    ("kind", "offered"), [("Convolutoin", True), ("ROIAlignment", False), ("IRNN", False)]
)
def test_only_a_slip_of_the_pen_gets_a_suggestion(kind, offered):
    assert ("Did you mean" in problems(DATA + layer(kind, "x"))) == offered


def test_tensorrts_placeholder_is_explained():
    assert "TensorRT" in problems(DATA + layer("IPlugin", "x"))


def test_the_key_group_is_not_dropped():
    assert 'dialect="halotrouvaille"' in problems(GROUPED.format(4))
    assert not problems(GROUPED.format(4), dialect="halotrouvaille")
    assert not problems(GROUPED.format(1))


def test_soft_suppression_passes_only_when_it_is_off():
    def detector(nms):
        priors = layer("PriorBox", "p", "data data", "p", "prior_box_param { min_size: 2 }")
        halves = layer("Slice", "s", "data", "boxes scores")
        fields = f"detection_output_param {{ num_classes: 4 nms_param {{ {nms} }} }}"
        return DATA + priors + halves + layer("DetectionOutput", "d", "boxes scores p", "d", fields)

    x = noise(1, 8, 4, 4)
    plain, off = (ortops.convert(detector(n).encode()) for n in ("", "soft_nms: false theta: 0.5"))
    close(run(off, x)[0], run(plain, x)[0])
    assert "soft_nms: it changes the result" in problems(detector("soft_nms: true"))
