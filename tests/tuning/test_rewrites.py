"""Each rewrite alone: it fires where it should, only there, and changes no result."""

import numpy as np
import pytest
from nets import noise
from passes.rewrites import check, conv, leaves_alone, nodes, operators, pool, weight_shapes

from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.frontends.blocks.resampling import repeat_pixels
from ortops.converter.frontends.blocks.suppression import best, corners, take
from ortops.converter.graph import op
from ortops.converter.graph.shapes import concat, reduce, reshape, split, transpose
from ortops.converter.passes import cpu as tuning


@pytest.mark.parametrize("side", [13, 14])
def test_a_stride_moves_up_through_a_residual_block(side, symbolic):
    def net(x):
        y = op.Relu(conv(op.Relu(conv(op.Relu(conv(x, 4)), 4, 3)), 8) + x)
        return [conv(y, 5, 1, 2), conv(y, 6, 1, 2)]

    model = check(tuning.subsample_early, net, (2, 8, side, side + 3), symbolic=symbolic)
    strided = [n for n in nodes(model, "Conv") if max(n.attributes.get_ints("strides")) > 1]
    assert [node.inputs[1].shape for node in strided] == [(4, 4, 3, 3)]
    assert operators(model)["MaxPool"] == 1


@pytest.mark.parametrize(
    "other", [op.Relu, lambda y: y, lambda y: conv(y, 4, 3, 2), lambda y: conv(y, 4, 1, 3)]
)
def test_a_stride_stays_if_another_reader_needs_more(other):
    def net(x):
        y = conv(x, 4, 3)
        return [conv(y, 4, 1, 2), other(y)]

    assert leaves_alone(tuning.subsample_early, net, (1, 4, 8, 8))


def test_pools_cascade_in_any_order(symbolic):
    def net(x):
        return [pool(x, k, 1, [k // 2] * 4) for k in (13, 5, 9, 5)] + [pool(x, 4, 1, (1, 1, 2, 2))]

    model = check(tuning.cascade_pools, net, (1, 3, 17, 6), symbolic=symbolic)
    kernels = [node.attributes.get_ints("kernel_shape")[0] for node in nodes(model, "MaxPool")]
    assert sorted(kernels) == [4, 5, 5, 5]


@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (3, 0.5), (9, 0.6)])
def test_lrn_and_its_power(size, beta, symbolic):
    def both(model):
        tuning.expand_lrn(model)
        assert operators(model)["Pow"] == 1
        tuning.expand_powers(model)

    def net(x):
        return op.LRN(x, size=size, alpha=0.02, beta=beta, bias=2.0)

    model = check(both, net, (2, 7, 5, 6), symbolic=symbolic, scale=50)
    assert not operators(model).keys() & {"LRN", "Pow"}


def test_a_whole_power_stays_since_its_base_may_be_negative():
    assert leaves_alone(tuning.expand_powers, lambda x: x * op.Pow(x, -2.0), (1, 2, 3, 3))


def prelu(x, slopes):
    return op.PRelu(x, np.resize(slopes, (x.fixed(1), 1, 1)))


@pytest.mark.parametrize(
    ("slopes", "after", "becomes"),
    [
        ([0.2], op.Tanh, {"Conv": 1, "LeakyRelu": 1}),
        ([0.2, 0, -0.7, 1], op.Tanh, {"Conv": 2, "BatchNormalization": 0}),
        ([0.2, 0, -0.7, 1.5], op.Tanh, {"Conv": 1, "BatchNormalization": 2}),
        ([0.2, 3, -0.7], lambda y: conv(y, 6, 3, groups=2) + conv(y, 6), {"Conv": 4}),
        ([0.2, 3, -0.7], lambda y: prelu(conv(y, 8, 3, groups=8), [2, 0.1]), {"PRelu": 0}),
    ],
)
def test_prelu(slopes, after, becomes, symbolic):
    def net(x):
        return after(prelu(conv(x, 8), slopes))

    found = operators(check(tuning.expand_prelu, net, (2, 3, 5, 5), symbolic=symbolic))
    assert {kind: found[kind] for kind in becomes} == becomes and not found["PRelu"]


def test_prelu_does_not_repeat_a_costly_convolution():
    model = check(tuning.expand_prelu, lambda x: prelu(conv(x, 32, 3), [0.1, 0]), (1, 32, 20, 20))
    assert operators(model)["Conv"] == 1


@pytest.mark.parametrize(("slopes", "moves"), [([0.1, 0, 2], True), ([0.1, -0.1], False)])
def test_a_pool_moves_above_concats_and_monotonic_activations(slopes, moves, symbolic):
    def net(x):
        inner = concat([op.LeakyRelu(conv(x, 16), alpha=0.1), prelu(conv(x, 16), slopes)], 1)
        return pool(concat([inner, op.Relu(conv(x, 16))], 1), 3, 2, (0, 1, 2, 1))

    model = check(tuning.pool_early, net, (2, 3, 9, 8), symbolic=symbolic)
    sources = sorted(node.inputs[0].producer().op_type for node in nodes(model, "MaxPool"))
    assert sources == ["Conv", "Conv" if moves else "PRelu", "Relu"]


def test_a_pointwise_convolution_merges_where_blocks_make_the_bottleneck_idle(block, symbolic):
    def net(x):
        return conv(conv(x, 4, 3, 2), 8)

    model = check(tuning.merge_pointwise, net, (2, 8, 9, 9), symbolic=symbolic)
    assert weight_shapes(model) == [(8, 8, 3, 3)]
    assert leaves_alone(tuning.merge_pointwise, lambda x: conv(conv(x, 16), 96), (1, 96, 40, 40))


def test_a_gate_grows_to_the_size_of_its_map(block):
    def net(x):
        return op.Sigmoid(conv(op.GlobalAveragePool(x), 16)) * x

    (gating,) = nodes(check(tuning.enlarge_gates, net, (2, 16, 22, 7)), "Mul")
    assert gating.inputs[0].shape == gating.inputs[1].shape


def test_a_softmax_of_two_filters_joins_their_convolution():
    model = check(tuning.expand_softmax, lambda x: op.Softmax(conv(x, 2), axis=1), (2, 3, 4, 5))
    assert operators(model) == {"Conv": 1, "Sigmoid": 1}


def test_the_front_of_a_batch_runs_by_pictures_that_share_their_weights():
    def net(x):
        y = prelu(conv(x + noise(3, 1, 1), 32, 3), [0.1, -0.2])
        across = reduce("Max", skip := pool(op.LRN(y, size=3), 4, 4), [0])
        return [conv(skip * across, 8), conv(pool(op.Relu(y * y), 8, 8), 512, 3)]

    model = check(tuning.rewrite_for_cpu, net, (3, 3, 160, 160), tolerance=1e-4)
    first = [node for node in nodes(model, "Conv") if node.inputs[1].shape == (32, 3, 3, 3)]
    assert {node.inputs[0].shape[0] for node in first} == {1}
    assert len(first) == 3 * len({node.inputs[1] for node in first})
    assert model.graph.outputs[1].producer().inputs[0].shape[0] == 3


@pytest.mark.parametrize("shape", [(3, 3, 16, 16), (1, 3, 400, 400), ("N", 3, 400, 400)])
def test_a_small_single_or_open_batch_stays_whole(shape):
    unroll = tuning.with_batch_unrolled([])
    assert leaves_alone(unroll, lambda x: pool(op.Relu(conv(x, 32, 3)), 8, 8), shape)


@pytest.mark.parametrize(("shape", "axis"), [((2, 5, 40, 30), 1), ((2, 1200, 2), 2)])
def test_a_softmax_of_many_short_rows(shape, axis):
    model = check(tuning.expand_softmax, lambda x: op.Softmax(x, axis=axis), shape, scale=99)
    assert not operators(model)["Softmax"]
    assert leaves_alone(tuning.expand_softmax, op.Softmax, (1, 1000))


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize(
    ("kernel", "strides", "pads"),
    [([4, 4], [2, 2], [1] * 4), ([3, 3], [2, 2], [0] * 4), ([5, 7], [2, 3], [2, 0, 1, 3])],
)
def test_a_deconvolution_by_phases(kernel, strides, pads, groups, symbolic):
    def net(x):
        filters = 9 if groups == 1 else 8
        weights, bias = noise(8, filters // groups, *kernel), noise(filters)
        window = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        return op.ConvTranspose(x, weights, bias, group=groups, **window)

    model = check(tuning.split_deconvolutions, net, (2, 8, 5, 6), symbolic=symbolic)
    assert not operators(model)["ConvTranspose"]


def test_heads_merge(symbolic):
    def net(x):
        heads = [conv(x, 8, 3), conv(x, 12, 3), conv(x, 8, 3, 2)]
        return [transpose(head, 0, 2, 3, 1) for head in heads]

    model = check(tuning.merge_heads, net, (2, 32, 5, 6), symbolic=symbolic)
    assert sorted(weight_shapes(model)) == [(8, 32, 3, 3), (20, 32, 3, 3)]


def test_narrow_groups_merge_into_blocks(block):
    model = check(tuning.merge_groups, lambda x: conv(x, 64, 3, groups=8), (1, 32, 6, 6))
    assert weight_shapes(model) == [(64, block, 3, 3)]
    assert leaves_alone(tuning.merge_groups, lambda x: conv(x, 32, 3, groups=32), (1, 32, 6, 6))
    assert leaves_alone(tuning.merge_groups, lambda x: conv(x, 60, groups=3), (1, 60, 6, 6))


def test_channels_are_padded_between_dense_convolutions(block, symbolic):
    def net(x):
        y = op.Sigmoid(conv(x, 6, 3))
        y = y * conv(channel_affine(pool(y, 3, 1, [1] * 4), noise(6), noise(6)), 6, 3, groups=6)
        joined = repeat_pixels(concat([y, conv(x, 18), y], 1), 2, 2)
        return conv(op.Relu(conv(joined, 3)), 5)

    model = check(tuning.pad_channels, net, (2, 3, 6, 7), symbolic=symbolic)
    inner = [n.inputs[0].shape[1] for n in nodes(model, "Conv") if n.inputs[0].name != "x"]
    assert len(inner) == 3 and not any(channels % block for channels in inner)


@pytest.mark.parametrize(
    "other",
    [
        lambda x, y: y,
        lambda x, y: op.Softmax(y, axis=1),
        lambda x, y: conv(y / y, 16),
        lambda x, y: conv(y + x, 16),
        lambda x, y: conv(y * conv(x, 1), 16),
        lambda x, y: conv(y + concat([conv(x, 3), conv(x, 3)], 1), 16),
    ],
)
def test_channels_stay_if_anything_would_see_the_padding(other, block):
    def net(x):
        y = conv(x, 6)
        return [conv(y, 16), other(x, y)]

    assert leaves_alone(tuning.pad_channels, net, (1, 6, 4, 4))


def test_a_narrow_convolution_reads_the_parts_of_a_concat():
    def net(x, filters=8):
        return op.Relu(conv(concat([conv(x, 48), conv(x, 32, 3)], 1), filters))

    assert not operators(check(tuning.split_concats, net, (1, 4, 40, 40)))["Concat"]
    assert leaves_alone(tuning.split_concats, lambda x: net(x, 256), (1, 4, 40, 40))


def test_a_leaky_sum_gets_a_convolution_to_fuse_with(block):
    def net(x):
        return op.LeakyRelu(conv(x, 16) + conv(x, 16, 3), alpha=0.1)

    model = check(tuning.fuse_activations, net, (2, 16, 5, 5))
    assert nodes(model, "LeakyRelu")[0].inputs[0].producer().op_type == "Conv"


@pytest.mark.parametrize(("classes", "fires"), [(1, True), (3, False)])
def test_ranked_rows_are_picked_before_they_are_decoded(classes, fires):
    def net(x):
        shift, growth = split(x * noise(1, 1200, 4), [2, 2], 2)
        boxes = corners(shift + noise(1, 1200, 2, seed=1), op.Exp(growth))
        scores = op.Tile(reshape(reduce("Sum", x, [2]), [1, 1200]), [classes, 1])
        _, indices = best(scores, 2.5)
        return take(boxes, reshape(indices, [1, classes * indices.dims[1]]))

    (growth,) = nodes(check(tuning.gather_before_decoding, net, (1, 1200, 4)), "Exp")
    assert (1200 not in growth.inputs[0].sizes) == fires


def test_a_constant_with_short_runs_is_spelled_out():
    def net(x):
        return (x + noise(100, 1, 2)) / noise(2, low=1, high=2) * 3.0

    assert operators(check(tuning.expand_constants, net, (1, 100, 3, 2)))["Expand"] == 2
    assert leaves_alone(tuning.expand_constants, lambda x: x + noise(64), (1, 100, 64))
