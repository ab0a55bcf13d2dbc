import numpy as np
import pytest
from nets import close, noise, python_ops

import ortops
from ortops import kernels
from ortops.testing import layer_model, run_layer

X = noise(2, 8, 4, 6)


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ({}, (2, 192)),
        ({"axis": 0}, (384,)),
        ({"axis": 1, "end_axis": 2}, (2, 32, 6)),
        ({"axis": -2}, (2, 8, 24)),
        ({"axis": -4, "end_axis": -3}, (16, 4, 6)),
        ({"axis": 2, "end_axis": 2}, (2, 8, 4, 6)),
    ],
)
def test_flatten(fields, shape):
    close(run_layer("Flatten", X, **fields), X.reshape(shape))


def test_flatten_is_onnx_flatten_only_where_that_means_the_same():
    assert [n.op_type for n in layer_model("Flatten", X.shape).graph.node] == ["Flatten"]
    assert [n.op_type for n in layer_model("Flatten", X.shape, axis=2).graph.node] == ["Reshape"]


def test_permute_appends_the_axes_left_out():
    close(run_layer("Permute", X, order=[2, 0]), X.transpose(2, 0, 1, 3))


def test_split_copies():
    copies = run_layer("Split", X, top_count=3)
    assert len(copies) == 3
    for copy in copies:
        close(copy, X)


def test_slice_counts_its_tops():
    for got, want in zip(
        run_layer("Slice", X, slice_point=[1, 5]), np.split(X, [1, 5], 1), strict=True
    ):
        close(got, want)


@python_ops
@pytest.mark.parametrize("fields", [{}, {"stride": 2}, {"reorg_stride": 2}])
def test_reorg_in_both_dialects(fields):
    close(run_layer("Reorg", X, backend="numpy", **fields), kernels.reorg(X, 2))


@pytest.mark.parametrize(
    ("kind", "fields"), [("Reorg", {}), ("Permute", {"order": [1, 0]}), ("Flatten", {})]
)
def test_several_bottoms_give_as_many_tops(kind, fields):
    other = noise(1, 4, 2, 2)
    first, second = run_layer(kind, X, other, **fields)
    close(first, run_layer(kind, X, **fields))
    close(second, run_layer(kind, other, **fields))


def test_prior_box():
    fields = {"min_size": [8, 12], "max_size": [16, 20], "aspect_ratio": 2, "clip": True}
    got = run_layer("PriorBox", X, np.zeros((1, 3, 40, 60)), **fields)
    close(got, kernels.prior_box((4, 6), (40, 60), **fields))


def test_darknet_sections_and_weights():
    close(run_layer("[maxpool]", X, stride=2), X.reshape(2, 8, 2, 2, 3, 2).max((3, 5)))
    bias, kernel = noise(3), noise(3, 8, 1, 1)
    got = run_layer("[conv]", X, filters=3, activation="linear", blobs=[bias, kernel])
    close(got, np.einsum("nchw,fc->nfhw", X, kernel[..., 0, 0]) + bias[:, None, None])


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("Reorg", {"stride": 0}, "at least 1, not 0"),
        ("Reorg", {"stride": 3}, "multiple of 9"),
        ("Permute", {"order": [0, 0]}, r"\[0, 0\] repeats"),
        ("Flatten", {"axis": 7}, "axis 7 is out of range"),
        ("Flatten", {"axes": 1}, "Did you mean 'axis'"),
        ("Flaten", {}, "Did you mean 'Flatten'"),
    ],
)
def test_bad_fields_are_named(kind, fields, cause):
    with pytest.raises(ortops.ConversionError, match=cause):
        run_layer(kind, X, **fields)
