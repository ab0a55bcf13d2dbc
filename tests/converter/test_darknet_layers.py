"""Darknet sections against their formulas, and the layouts of a weights file."""

import numpy as np
import pytest
from nets import cfg, close, darknet_weights, noise, run, sigmoid, softmax

import ortops
from ortops.testing import run_layer

X = noise(2, 4, 6, 8) * 5
HALF = np.floor(X / 2)

ACTIVATIONS = {
    "linear": X,
    "leaky": np.where(X > 0, X, X / 10),
    "relie": np.where(X > 0, X, X / 100),
    "ramp": X * (X > 0) + X / 10,
    "loggy": np.tanh(X / 2),
    "gelu": X / 2 * (1 + np.tanh(0.797885 * X + 0.035677 * X**3)),
    "hard_mish": np.where(X > 0, X, np.where(X > -2, X * X / 2 + X, 0)),
    "lhtan": np.where(X < 0, X / 1000, np.where(X > 1, (X - 1) / 1000 + 1, X)),
    "plse": np.where(X < -4, (X + 4) / 100, np.where(X > 4, (X - 4) / 100 + 1, X / 8 + 0.5)),
    "stair": np.where(np.floor(X) % 2 == 0, HALF, X - np.floor(X) + HALF),
    "normalize_channels": X * (X > 0) / ((X * (X > 0)).sum(1, keepdims=True) + 1e-4),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name):
    close(run_layer("[activation]", X, activation=name), ACTIVATIONS[name])


BLOCKS = X.reshape(2, 4, 3, 2, 4, 2)
CASES = [
    ("logistic", [X], {}, sigmoid(X)),
    ("l2norm", [X], {}, X / np.linalg.norm(X, axis=1, keepdims=True)),
    (
        "softmax",
        [X],
        {"groups": 4, "temperature": 2},
        softmax(X.reshape(2, 4, -1) / 2).reshape(2, -1),
    ),
    ("avgpool", [X], {}, X.mean((2, 3), keepdims=True)),
    ("local_avgpool", [X], {"stride": 2}, BLOCKS.mean((3, 5))),
    ("maxpool", [X], {"maxpool_depth": 1, "out_channels": 2}, np.maximum(X[:, :2], X[:, 2:])),
    ("upsample", [X], {"stride": -2, "scale": 3}, BLOCKS.sum((3, 5)) * 3),
    ("reorg3d", [X], {"stride": 2}, BLOCKS.transpose(0, 3, 5, 1, 2, 4).reshape(2, 16, 3, 4)),
    ("reorg", [X], {"extra": 1}, np.pad(X.reshape(2, -1), [(0, 0), (0, 1)])),
    ("reorg", [X], {"flatten": 1}, X.transpose(0, 2, 3, 1).reshape(X.shape)),
    ("reorg", [X.transpose(0, 2, 3, 1).reshape(X.shape)], {"flatten": 1, "reverse": 1}, X),
    ("crop", [X], {"crop_height": 3, "crop_width": 4}, X[..., 1:4, 2:6] * 2 - 1),
    ("route", [X, -X], {"groups": 2, "group_id": 1}, np.concatenate([X[:, 2:], -X[:, 2:]], 1)),
    ("sam", [X, X], {}, X * X),
    ("scale_channels", [X[..., :1, :1], X], {}, X[..., :1, :1] * X),
    ("shortcut", [X[..., :3, :4], X], {}, X[..., :3, :4] + X[..., ::2, ::2]),
    (
        "shortcut",
        [X, X[:, :1]],
        {"alpha": 2, "beta": 3},
        np.concatenate([5 * X[:, :1], X[:, 1:]], 1),
    ),
]


@pytest.mark.parametrize(("kind", "inputs", "fields", "want"), CASES, ids=[c[0] for c in CASES])
def test_formula(kind, inputs, fields, want):
    close(run_layer(f"[{kind}]", *inputs, **fields), want, 1e-4)


def test_yolo_rows_run_by_row_column_and_anchor():
    x = noise(1, 14, 2, 3)
    got = run_layer(
        "[yolo]", x, classes=2, num=3, anchors=[1, 2, 3, 4, 5, 6], mask=[2, 0], scale_x_y=1.2
    )
    t = x[0, 7:, 1, 2]
    centre = (np.array([2, 1]) + sigmoid(t[:2]) * 1.2 - 0.1) / [3, 2]
    want = [
        *centre,
        *(np.exp(t[2:4]) * [1, 2] / [3, 2]),
        sigmoid(t[4]),
        *(sigmoid(t[5:]) * sigmoid(t[4])),
    ]
    assert got.shape == (1, 12, 7)
    close(got[0, 11], want)


def test_a_tree_multiplies_along_the_path(tmp_path):
    (tmp_path / "a.tree").write_text("animal -1\nplant -1\ncat 0\ndog 0\npug 3\nhusky 3\n")
    (tmp_path / "a.cfg").write_bytes(cfg("[region] classes=6 tree=a.tree", shape=(11, 1, 1)))
    x = noise(1, 11, 1, 1)
    top, animal, dog = softmax(x.ravel()[5:].reshape(3, 2))
    want = np.concatenate([top, top[0] * animal, top[0] * animal[1] * dog]) * sigmoid(x.ravel()[4])
    close(run(ortops.convert(tmp_path / "a.cfg"), x)[0][0, 0, 5:], want)


@pytest.mark.parametrize("with_bias", [True, False])
def test_a_standalone_batchnorm_in_either_fork(with_bias):
    bias, scale, mean, variance = noise(4, 4, 1, 1, low=0.5)
    values = np.ravel([bias, scale, mean, variance][not with_bias :])
    model = ortops.convert(cfg("[batchnorm]", shape=X.shape[1:]), darknet_weights(values))
    close(
        run(model, X[:1])[0], (X[:1] - mean) * scale / np.sqrt(variance + 1e-5) + bias * with_bias
    )


@pytest.mark.parametrize(
    ("version", "counter"),
    [((0, 1, 0), "i"), ((0, 2, 5), "q"), ((2000, 0, 0), "i"), ((2000, 0, 0), "q")],
)
def test_each_header_and_the_old_transposed_matrices(version, counter):
    x, bias, matrix = noise(1, 3, 1, 1), noise(2), noise(2, 3)
    stored = matrix.T if version[0] > 1000 else matrix
    weights = darknet_weights([*bias, *stored.ravel()], version, counter)
    model = ortops.convert(cfg("[connected] output=2 activation=linear", shape=(3, 1, 1)), weights)
    close(run(model, x)[0], x.reshape(1, 3) @ matrix.T + bias)


def test_skipped_scales_keep_their_first_values():
    text = cfg("[conv] batch_normalize=1 dontloadscales=1 activation=linear", shape=(1, 1, 1))
    got = run(ortops.convert(text, darknet_weights([3, 2])), np.ones((1, 1, 1, 1), np.float32))[0]
    close(got.item(), 2 / np.sqrt(1e-5) + 3)
