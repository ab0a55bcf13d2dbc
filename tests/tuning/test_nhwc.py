import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import noise
from passes.rewrites import build, check, conv, leaves_alone, nodes, operators, pool, weight_shapes

from ortops.converter.frontends.blocks.activations import mish
from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.frontends.blocks.resampling import repeat_pixels
from ortops.converter.graph import op
from ortops.converter.graph.shapes import concat, split, transpose
from ortops.converter.passes.cpu import convert_to_nhwc, costs, nhwc, nhwc_nodes
from ortops.converter.passes.cpu.minimum_cut import best_subset
from ortops.converter.passes.cpu.winograd import Tiling


@pytest.fixture
def everywhere(monkeypatch):
    """Give every node its NHWC version, whatever that costs."""
    monkeypatch.setattr(nhwc, "best_subset", lambda gains, _: set(gains))


def plain_convolutions(model):
    return [shape for shape in weight_shapes(model) if len(shape) == 4]


@pytest.mark.parametrize("panel", [0, 16, 32])
@pytest.mark.parametrize(
    ("tile", "layer"),
    [
        ((4, 4), {"kernel": 3}),
        ((5, 2), {"kernel": 3, "pad": (0, 3, 2, 1)}),
        ((3, 5), {"kernel": 3, "dilation": 2}),
        ((3, 2), {"kernel": 5}),
        ((2, 2), {"kernel": 7}),
        ((1, 2), {"kernel": (1, 7)}),
        ((5, 4), {"kernel": 2, "pad": 0}),
    ],
)
def test_winograd_in_every_layout(tile, layer, panel, symbolic, everywhere, monkeypatch):
    layout = panel, 2 if panel and not symbolic and tile[0] % 2 else 1
    monkeypatch.setattr(nhwc_nodes, "best_tiling", lambda conv, _: Tiling(conv, tile, *layout))
    model = check(
        convert_to_nhwc,
        lambda x: conv(x, 32, **layer),
        (2, 5, 11, 13),
        symbolic=symbolic,
        tolerance=1e-4,
    )
    assert not plain_convolutions(model)


@pytest.mark.parametrize("opset", [13, 18, 21])
def test_every_kind_of_node(opset, symbolic, everywhere):
    def net(x):
        y = op.LeakyRelu(conv(x, 8, 3), alpha=0.1)
        left, right = split(pool(y, 2, 2, (0, 0, 1, 1)), [2, 6], 1)
        right = op.PRelu(channel_affine(right, noise(6), noise(6)), noise(6, 1, 1))
        joined = concat([mish(left), op.Clip(conv(right, 4, 3, groups=2), 0.0, 0.5)], 1)
        falling = pool(op.LeakyRelu(conv(joined, 6, 3), alpha=-2.0), 3, 1, [1] * 4)
        wide = repeat_pixels(op.LRN(falling + joined, size=3, alpha=0.5), 2, 3)
        return [y, transpose(conv(wide, 5, 1, 2), 0, 2, 3, 1), transpose(y, 0, 2, 3, 1), wide]

    model = check(convert_to_nhwc, net, (2, 3, 9, 10), symbolic=symbolic, opset=opset)
    assert not plain_convolutions(model)
    assert not operators(model).keys() & {"MaxPool", "Resize", "LRN", "BatchNormalization"}


def test_costs_choose_one_stretch_around_the_wide_convolutions(avx2):
    def net(x):
        x = op.Relu(conv(x, 128, 3))
        for _ in range(2):
            x = op.Relu(conv(op.Relu(conv(x, 128, 3)), 128))
        return conv(op.Relu(conv(x, 128, 3)), 16, 3, 2)

    model = check(convert_to_nhwc, net, (1, 3, 40, 40), tolerance=1e-4)
    assert plain_convolutions(model) == [(128, 3, 3, 3), (16, 128, 3, 3)]
    assert len(nodes(model, "Transpose")) == 2
    stored = sum(value.const_value.size for value in model.graph.initializers.values())
    assert stored < 1.05 * 128 * (27 + 3 * 128 * 9 + 2 * 128 + 16 * 9)


@pytest.mark.parametrize("shape", [(1, 16, 64, 64), (1, 256, 3, 3)])
def test_narrow_or_small_maps_stay_direct(shape, avx2):
    assert leaves_alone(convert_to_nhwc, lambda x: conv(x, shape[1], 3), shape)


def test_winograd_needs_more_to_gain_where_arithmetic_is_cheaper(monkeypatch):
    monkeypatch.setattr(costs, "core_count", lambda: 64)

    def narrowest(block, threads):
        monkeypatch.setattr(costs, "block_size", lambda: block)
        with costs.assuming(costs.Processor(threads)):
            shapes = ((1, width, 52, 52) for width in (32, 64, 96, 128, 192, 256, 512))
            models = {shape[1]: build(lambda x: conv(x, x.fixed(1), 3), shape) for shape in shapes}
            return next(width for width, model in models.items() if convert_to_nhwc(model))

    assert narrowest(8, 2) < narrowest(16, 2) < narrowest(16, 8)


def test_ties_stay_exact_before_a_pool_that_tells_places(everywhere):
    def net(x):
        return list(op.several(2, "MaxPool", op.Relu(conv(x, 8, 3)), kernel_shape=[2, 2]))

    assert leaves_alone(convert_to_nhwc, net, (1, 8, 8, 8))


@given(
    st.lists(st.integers(-9, 9), min_size=6, max_size=6),
    st.lists(st.tuples(st.sets(st.integers(0, 6), min_size=1), st.integers(1, 9)), max_size=8),
)
def test_the_minimum_cut_is_the_best_of_all(gains, borders):
    def worth(chosen):
        divided = (price for members, price in borders if members & chosen and members - chosen)
        return np.sum([gains[item] for item in chosen]) - sum(divided)

    subsets = (set(c) for size in range(7) for c in itertools.combinations(range(6), size))
    assert worth(best_subset(dict(enumerate(gains)), borders)) == max(map(worth, subsets))
