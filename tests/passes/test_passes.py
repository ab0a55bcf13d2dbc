from functools import partial

import numpy as np
import pytest
from nets import noise
from passes.rewrites import build, check, conv, leaves_alone, nodes, operators, pool, run

from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.activations import mish
from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.graph import op
from ortops.converter.graph.rewriting import apply, drop_identities
from ortops.converter.graph.shapes import arange, cast, flatten, pad, reshape
from ortops.converter.passes.simplify import SIMPLIFY
from ortops.converter.passes.simplify.affine import fold_affine
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.converter.passes.simplify.views import drop_round_trips

SHAPE = (2, 4, 9, 11)
SOURCES = {
    "Conv": lambda x: conv(x, 6, 3, groups=2),
    "ConvTranspose": lambda x: op.ConvTranspose(x, noise(4, 3, 2, 2), group=2),
    "Gemm": lambda x: op.Gemm(flatten(x), noise(6, 396), noise(6), transB=1),
    "BatchNormalization": lambda x: channel_affine(x, noise(4), noise(4, seed=1)),
}

simplify = partial(apply, SIMPLIFY)


@pytest.mark.parametrize("kind", SOURCES)
def test_scales_and_shifts_fold_into_the_layer_before(kind):
    def net(x):
        y = SOURCES[kind](x)
        column = noise(y.fixed(1), seed=2)
        y = op.BatchNormalization(y, column, column * 2, column / 3, column + 2)
        return y * column.reshape(-1, *[1] * (y.rank - 2)) + 0.5

    found = operators(check(fold_affine, net, SHAPE))
    found.pop("Flatten", None)
    assert found == {kind: 1}


def test_no_scale_folds_across_pixels_or_into_a_map_that_others_read():
    assert leaves_alone(fold_affine, lambda x: conv(x, 11) * noise(11), SHAPE)
    assert leaves_alone(fold_affine, lambda x: [y := conv(x, 4), y * 2.0], SHAPE)


def test_constants_and_fixed_shapes_fold():
    def net(x):
        return op.Reshape(x * op.Exp(cast(arange(11)) / 9.0), op.Shape(x)).shaped(SHAPE)

    assert operators(check(fold_constants, net, SHAPE)) == {"Mul": 1, "Reshape": 1}


def test_a_large_constant_is_left_to_the_runtime():
    assert leaves_alone(fold_constants, lambda x: x + op.Expand(1.0, [3000, *SHAPE]), SHAPE)


def test_identities_go_unless_an_output_needs_their_name():
    def net(x):
        y = op.Relu(op.Identity(x))
        return [op.Identity(y), op.Identity(y), op.Identity(x)]

    assert operators(check(drop_identities, net, SHAPE)) == {"Relu": 1, "Identity": 2}


def test_reshapes_that_come_back_go():
    model = check(drop_round_trips, lambda x: op.Relu(reshape(flatten(-x), SHAPE)), SHAPE)
    assert operators(model) == {"Neg": 1, "Identity": 1, "Relu": 1}
    assert leaves_alone(drop_round_trips, lambda x: reshape(flatten(x), (2, 4, 11, 9)), SHAPE)


def test_the_reshape_after_a_python_kernel_stays():
    assert leaves_alone(drop_round_trips, lambda x: -custom.reorg(x, 2, False), (1, 4, 4, 4))


@pytest.mark.parametrize("side", range(12, 20))
def test_named_sizes_are_the_true_ones(side):
    def net(x):
        left = conv(pool(op.Relu(conv(x, 4, 3, 2)), 3, 2, (0, 0, 1, 1)), 4, 3, dilation=2)
        right = pool(conv(conv(x, 4, 1, 2), 4, 3), 2, 2)
        return [left + right, cast(left.dims[2:]), cast(conv(right, 4, 2, 3, 0).dims[2:])]

    model = check(simplify, net, (1, 4, side, side + 3), symbolic=True)
    (total,) = (node for node in nodes(model, "Add") if len(node.outputs[0].shape) == 4)
    assert total.inputs[0].shape == total.inputs[1].shape
    assert total.inputs[0].shape[2].value == "(H+1)//4"
    assert {node.inputs[0].name for node in nodes(model, "Shape")} == {"x"}


def test_mish_is_exact_and_its_sign_folds_away():
    x = np.float32([-1e4, -90, -12, -1.2, -1e-3, 0, 1e-3, 0.7, 12, 90, 1e30]).reshape(1, 1, 1, -1)
    model = build(lambda x: mish(op.Conv(x, np.ones((1, 1, 1, 1)))), x.shape)
    simplify(model)
    assert len(model.graph) == 6
    exact = x * np.tanh(np.logaddexp(0, x.astype(np.float64)))
    np.testing.assert_allclose(*run(model, x).values(), exact, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize(
    ("reader", "is_zero"),
    [
        (partial(op.MaxPool, kernel_shape=[2, 2]), False),
        (partial(op.AveragePool, kernel_shape=[2, 2], pads=[0, 0, 1, 1]), False),
        (partial(op.AveragePool, kernel_shape=[2, 2]), True),
    ],
)
def test_a_margin_is_zero_only_where_a_pool_may_absorb_it(reader, is_zero):
    model = build(lambda x: reader(op.Identity(pad(x, [1, 1], [1, 1]))), SHAPE)
    simplify(model)
    [margin] = [node.inputs[2] for node in model.graph if node.op_type == "Pad"]
    assert abs(value := margin.const_value.numpy()) < 1e-37 and (value == 0) == is_zero
