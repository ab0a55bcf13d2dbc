"""Each layer against its formula in NumPy."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from nets import close, noise, run, sigmoid, softmax

from ortops.testing import layer_model, run_layer

X, Y = noise(2, 6, 5, 7), noise(2, 6, 5, 7, seed=1)
C, D = noise(6, seed=2, low=0.5), noise(6, seed=3)
c, d = C[:, None, None], D[:, None, None]


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


CASES = [
    ("ReLU", [X], {"negative_slope": 0.2}, np.where(X > 0, X, 0.2 * X)),
    ("ReLU6", [X * 9], {}, np.clip(X * 9, 0, 6)),
    ("PReLU", [X], {"blobs": [D]}, np.where(X > 0, X, d * X)),
    ("ELU", [X], {"alpha": 2}, np.where(X > 0, X, 2 * np.expm1(X))),
    ("Sigmoid", [X], {}, sigmoid(X)),
    ("TanH", [X], {}, np.tanh(X)),
    ("AbsVal", [X], {}, abs(X)),
    ("BNLL", [X * 200], {}, np.logaddexp(0, X * 200)),
    ("Swish", [X], {"beta": 2}, X * sigmoid(2 * X)),
    ("Mish", [X * 20], {}, X * 20 * np.tanh(np.logaddexp(0, X * 20))),
    ("Clip", [X], {"min": -0.2, "max": 0.5}, np.clip(X, -0.2, 0.5)),
    ("Threshold", [X], {"threshold": 0.3}, X > 0.3),
    ("Power", [X], {"power": 3, "scale": 2, "shift": 1}, (2 * X + 1) ** 3),
    ("Exp", [X], {"base": 2, "scale": 3, "shift": 1}, 2 ** (3 * X + 1)),
    ("Log", [X], {"base": 10, "shift": 2}, np.log10(X + 2)),
    ("Dropout", [X], {"dropout_ratio": 0.25, "scale_train": False}, X * 0.75),
    ("Eltwise", [X, Y], {"coeff": [2, -1]}, 2 * X - Y),
    ("Eltwise", [X, Y, X], {"operation": "PROD"}, X * Y * X),
    ("Eltwise", [X, Y], {"operation": 2}, np.maximum(X, Y)),
    ("Scale", [X], {"bias_term": True, "blobs": [C, D]}, X * c + d),
    ("Scale", [X, Y[:, :, 0, 0]], {"axis": 0}, X * Y[:, :, :1, :1]),
    ("Scale", [X], {"filler": {"value": 2.5}}, X * 2.5),
    ("Bias", [X], {"axis": 2, "num_axes": -1, "blobs": [Y[0, 0]]}, X + Y[0, 0]),
    ("Axpy", [Y[:, :, :1, :1], X, Y], {}, Y[:, :, :1, :1] * X + Y),
    ("Softmax", [X], {"axis": 2}, softmax(X, 2)),
    ("Reduction", [X], {"operation": "SUMSQ", "axis": 2, "coeff": 3}, 3 * (X * X).sum((2, 3))),
    ("ArgMax", [np.round(X)], {"axis": 1}, 5 - np.round(X)[:, ::-1].argmax(1, keepdims=True)),
    ("ArgMax", [X], {"axis": -1, "top_k": 3}, np.argsort(-X)[..., :3]),
    ("BatchNorm", [X], {"blobs": [D, C, [2]]}, (X - d / 2) / np.sqrt(c / 2 + 1e-5)),
    ("BatchNorm", [X], {"use_global_stats": False}, standardized(X, (0, 2, 3), 1e-5)),
    ("BN", [X], {"blobs": [D, C, D, C]}, (X - d) / np.sqrt(c + 1e-5) * d + c),
    ("BN", [X], {"bn_mode": "INFERENCE", "blobs": [C, D]}, X * c + d),
    ("BN", [X], {"blobs": [C, D]}, standardized(X, (0, 2, 3), 1e-9) * c + d),
    ("MVN", [X], {}, standardized(X, (2, 3), 0)),
    (
        "Normalize",
        [X],
        {"across_spatial": False, "channel_shared": False, "blobs": [C]},
        X / np.linalg.norm(X, axis=1, keepdims=True) * c,
    ),
    ("Reshape", [X], {"shape": {"dim": [0, -1, 3]}, "num_axes": 2}, X.reshape(2, 2, 3, 5, 7)),
    ("Concat", [X, Y], {"axis": -1}, np.concatenate([X, Y], -1)),
    ("Crop", [X, Y[..., :2, :3]], {"offset": [1, 4]}, X[..., 1:3, 4:]),
    ("Tile", [X], {"axis": 2, "tiles": 3}, np.tile(X, (1, 1, 3, 1))),
    ("ShuffleChannel", [X], {"group": 2}, X[:, [0, 3, 1, 4, 2, 5]]),
    ("BatchReindex", [X, [1, 1, 0]], {}, X[[1, 1, 0]]),
    ("Filter", [X, [[0], [3]]], {}, X[1:]),
    ("Upsample", [X], {"scale": 3}, X.repeat(3, 2).repeat(3, 3)),
    ("Interp", [X], {"shrink_factor": 2}, X[..., ::2, ::2]),
    ("Embed", [[2, 0]], {"input_dim": 5, "num_output": 7, "blobs": [X[0, 0]]}, X[0, 0, [2, 0]]),
    (
        "InnerProduct",
        [X],
        {"axis": 3, "num_output": 5, "bias_term": False, "blobs": [Y[0, 0]]},
        X @ Y[0, 0].T,
    ),
    ("MVN", [X[0]], {}, standardized(X[0], 2, 0)[..., None]),
    (
        "Convolution",
        [X[0, 0]],
        {"num_output": 5, "kernel_size": 1, "bias_term": False, "blobs": [Y[0, 0]]},
        X[0, 0] @ Y[0, 0].T,
    ),
    (
        "Convolution",
        [X[..., :2, :2]],
        {
            "num_output": 2,
            "kernel_size": 3,
            "stride": 2,
            "bias_term": False,
            "blobs": [Y[..., :3, :3]],
        },
        np.einsum("nchw,fchw->nf", X[..., :2, :2], Y[..., :2, :2])[..., None, None],
    ),
    ("ConvolutionDepthwise", [X], {"kernel_size": 1, "blobs": [C, D]}, X * c + d),
    ("ContinuationIndicator", [], {"time_step": 3, "batch_size": 2}, [[0, 0], [1, 1], [1, 1]]),
    ("DummyData", [], {"shape": {"dim": [1, 2]}, "data_filler": {"value": 4}}, [[4, 4]]),
    (
        "Pooling",
        [abs(X)],
        {"pool": "STOCHASTIC", "global_pooling": True},
        (X * X).sum((2, 3), keepdims=True) / abs(X).sum((2, 3), keepdims=True),
    ),
]


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(("kind", "inputs", "fields", "want"), CASES, ids=[c[0] for c in CASES])
def test_formula(kind, inputs, fields, want, opset):
    close(run_layer(kind, *inputs, opset=opset, **fields), want)


def pooled(x, method, kernel, stride, pad):
    def starts(size):
        count = math.ceil((size + 2 * pad - kernel) / stride) + 1
        count -= bool(pad) and (count - 1) * stride >= size + pad
        return [i * stride - pad for i in range(count)]

    height, width = x.shape[2:]
    rows, columns = starts(height), starts(width)
    y = np.empty((*x.shape[:2], len(rows), len(columns)), np.float32)
    for (i, top), (j, left) in itertools.product(enumerate(rows), enumerate(columns)):
        bottom, right = min(top + kernel, height + pad), min(left + kernel, width + pad)
        window = x[..., max(top, 0) : bottom, max(left, 0) : right]
        if method == "MAX":
            y[..., i, j] = window.max((2, 3), initial=np.finfo(np.float32).min)
        else:
            y[..., i, j] = window.sum((2, 3)) / ((bottom - top) * (right - left))
    return y


@settings(max_examples=150)
@given(
    st.sampled_from(["MAX", "AVE"]),
    *[st.integers(1, 4)] * 2,
    st.integers(0, 3),
    *[st.integers(4, 11)] * 2,
)
def test_pooling_geometry_at_fixed_and_symbolic_sizes(method, kernel, stride, pad, height, width):
    assume(pad < kernel and (method == "MAX" or pad or stride <= kernel))
    x, fields = noise(1, 2, height, width), {"kernel_size": kernel, "stride": stride, "pad": pad}
    for shape in (x.shape, ["N", 2, "H", "W"]):
        (got,) = run(layer_model("Pooling", shape, pool=method, **fields), x)
        close(got, pooled(x, method, kernel, stride, pad))


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_a_pyramid_follows_any_size(method):
    model = layer_model("SPP", ["N", 2, "H", "W"], pyramid_height=3, pool=method)
    for size in (8, 11, 13):
        x, levels = noise(1, 2, size, size), []
        for bins in (1, 2, 4):
            kernel = math.ceil(size / bins)
            levels.append(
                pooled(x, method, kernel, kernel, (kernel * bins - size + 1) // 2).ravel()
            )
        close(run(model, x)[0], np.concatenate(levels)[None])


def test_unpooling_puts_each_maximum_back():
    x = noise(2, 3, 4, 6)
    values, mask = run_layer("Pooling", x, kernel_size=2, stride=2, top_count=2)
    close(run_layer("Upsample", values, mask), x * (x == values.repeat(2, 2).repeat(2, 3)))


def test_the_bilinear_filler_interpolates():
    fields = {"num_output": 1, "kernel_size": 4, "stride": 2, "pad": 1}
    ramp = np.tile(np.arange(4.0), (1, 1, 4, 1))
    got = run_layer("Deconvolution", ramp, weight_filler={"type": "bilinear"}, **fields)
    close(got[0, 0, 3, 1:-1], np.arange(0.25, 3, 0.5))


def test_lstm_forgets_where_a_sequence_starts():
    x, flags = noise(4, 2, 3), np.array([[0, 0], [1, 1], [0, 1], [1, 1]], np.float32)
    blobs = [noise(8, 3, seed=1), noise(8, seed=2), noise(8, 2, seed=3)]
    hidden, cell, want = np.zeros((2, 2)), np.zeros((2, 2)), []
    for step, flag in zip(x, flags[..., None], strict=True):
        i, f, o, g = np.split(step @ blobs[0].T + blobs[1] + hidden * flag @ blobs[2].T, 4, 1)
        cell = flag * sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        want.append(hidden := sigmoid(o) * np.tanh(cell))
    close(run_layer("LSTM", x, flags, num_output=2, blobs=blobs), np.array(want))


def test_roi_pooling_is_the_same_where_onnx_runtime_lacks_the_operator():
    regions = [[0, 0, 0, 13, 9], [1, 3, 1, 8, 8], [1, 5, 5, 5, 5], [0, 11, 7, 30, 30]]
    fields = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5}
    want = run_layer("ROIPooling", X, regions, **fields)
    close(want[0, :, 0, 0], X[0, :, :3, :3].max((1, 2)))
    close(run_layer("ROIPooling", X, regions, opset=22, **fields), want)
