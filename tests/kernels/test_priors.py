"""PriorBox against a loop over the boxes, and against OpenCV."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortops.kernels import prior_box, prior_sizes


def pairs(elements, most):
    return st.lists(st.tuples(elements, elements), min_size=1, max_size=most)


@st.composite
def requests(draw):
    width, height = zip(*draw(pairs(st.floats(0.5, 400), 4)), strict=True)
    offset_w, offset_h = zip(*draw(pairs(st.floats(0, 1), 3)), strict=True)
    return {
        "feature_size": draw(st.tuples(st.integers(1, 12), st.integers(1, 12))),
        "image_size": draw(st.tuples(st.integers(16, 700), st.integers(16, 700))),
        "width": width,
        "height": height,
        "offset_w": offset_w,
        "offset_h": offset_h,
        "step": draw(st.none() | st.tuples(st.floats(1, 64), st.floats(1, 64))),
        "variance": draw(st.sampled_from([(0.3,), (0.1, 0.15, 0.2, 0.25)])),
        "clip": draw(st.booleans()),
    }


def by_loop(feature_size, image_size, width, height, offset_w, offset_h, step, variance, clip):
    (rows, columns), (image_h, image_w) = feature_size, image_size
    step_h, step_w = step or (image_h / rows, image_w / columns)
    sizes, offsets = zip(width, height, strict=True), zip(offset_w, offset_h, strict=True)
    corners = []
    for row, column, (w, h), (dx, dy) in itertools.product(
        range(rows), range(columns), sizes, offsets
    ):
        x, y = (column + dx) * step_w, (row + dy) * step_h
        for sign in -1, 1:
            corners += [(x + sign * w / 2) / image_w, (y + sign * h / 2) / image_h]
    return [[np.clip(corners, 0, 1) if clip else corners, np.resize(variance, len(corners))]]


@given(requests())
def test_boxes_follow_the_loop(backend, keywords):
    result = prior_box(**keywords, backend=backend)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, by_loop(**keywords), rtol=1e-6, atol=4e-6)


@given(requests())
def test_opencl_equals_numpy(queue, keywords):
    expected = prior_box(**keywords, backend="numpy")
    np.testing.assert_array_equal(prior_box(**keywords, backend="opencl"), expected, strict=True)
    np.testing.assert_array_equal(prior_box(**keywords, queue=queue).get(), expected, strict=True)


@pytest.mark.parametrize(
    "keywords",
    [
        {"min_size": [12, 30], "max_size": [24, 50], "aspect_ratio": [2, 3], "clip": True},
        {"min_size": 20, "aspect_ratio": [2, 1, 2], "flip": False, "step": 16, "offset": 0.25},
        {"width": [20, 35.5], "height": [10, 22], "variance": [0.1, 0.15, 0.2, 0.25]},
        {"min_size": 16, "aspect_ratio": 2, "offset_w": [0, 0.75], "offset_h": [0.5, 0.1]},
    ],
)
def test_agrees_with_opencv(backend, opencv_net, keywords):
    keywords = {"clip": False, "variance": 0.1} | keywords
    fields = " ".join(f"{key}: {str(value).lower()}" for key, value in keywords.items())
    text = f"""input: "map" input_shape {{ dim: [1, 1, 3, 4] }}
        input: "image" input_shape {{ dim: [1, 1, 60, 90] }}
        layer {{ name: "y" type: "PriorBox" bottom: "map" bottom: "image" top: "y"
                 prior_box_param {{ {fields} }} }}"""
    net = opencv_net(text)
    net.setInput(np.zeros((1, 1, 3, 4), np.float32), "map")
    net.setInput(np.zeros((1, 1, 60, 90), np.float32), "image")
    result = prior_box((3, 4), (60, 90), **keywords, backend=backend)
    np.testing.assert_allclose(result, net.forward(), atol=1e-6, strict=True)


def test_sizes_are_truncated_and_in_ssds_order():
    widths, heights = prior_sizes([4.9, 10.2], [9.7, 40.5], [4])
    assert widths.tolist() == [4, 6, 8, 2, 10, 20, 20, 5]
    assert heights.tolist() == [4, 6, 2, 8, 10, 20, 5, 20]
    assert widths.dtype == heights.dtype == np.float32


def test_known_ratios_are_skipped():
    assert prior_sizes(6, (), [1, 4, 4, 0.25, 9])[0].tolist() == [6, 12, 3, 18, 2]
    assert prior_sizes(6, (), [4, 0.25], flip=False)[0].tolist() == [6, 12, 3]


def test_results_are_not_shared():
    prior_box((2, 2), (8, 8), 4).fill(9)
    assert prior_box((2, 2), (8, 8), 4)[0, :, :4].tolist() == [
        [0, 0, 0.5, 0.5],
        [pytest.approx(0.1)] * 4,
    ]


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"feature_size": (0, 4)}, r"feature_size.*\(0, 4\)"),
        ({"feature_size": (1, 2, 3, 4)}, r"feature_size.*\(1, 2, 3, 4\)"),
        ({"feature_size": (100_000, 100_000)}, r"\(100000, 100000\).*limit"),
        ({"image_size": (60.5, 90)}, "image_size.*60.5"),
        ({"min_size": ()}, "needs a min_size"),
        ({"min_size": 0.5}, "min_size.*0.5"),
        ({"min_size": float("nan")}, "min_size.*nan"),
        ({"min_size": "20"}, "min_size.*'20'"),
        ({"max_size": 20}, "max_size.*20"),
        ({"max_size": [30, 40]}, "max_size.*30, 40"),
        ({"aspect_ratio": [2, -3]}, "aspect_ratio.*-3"),
        ({"variance": [0.1, 0.2]}, "variance.*0.1, 0.2"),
        ({"variance": 0}, "variance.*0"),
        ({"step": -8}, "step.*-8"),
        ({"step": (1, 2, 3)}, "step.*1, 2, 3"),
        ({"offset": [0, 0.5]}, "offset.*0.5"),
        ({"offset_w": [0.25]}, "offset_w and offset_h.*0.25"),
        ({"width": 8, "height": 9}, "width and height.*min_size"),
        ({"min_size": (), "width": [8, 7], "height": 9}, "width and height.*8, 7"),
        ({"min_size": (), "width": 8, "height": 1e39}, r"height.*1e\+39"),
    ],
)
def test_bad_value_is_named(keywords, named):
    with pytest.raises(ValueError, match=named):
        prior_box(**{"feature_size": (3, 4), "image_size": (60, 90), "min_size": 20} | keywords)
