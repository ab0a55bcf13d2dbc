"""Reorg and permute on host arrays, against references that go one index at a time."""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortops.kernels import permute, reorg

DTYPES = st.sampled_from(["f4", "f2", "f8", "u1", ">i4", "c16", "S3", "M8[s]", "u1,f4"])
examples = settings(max_examples=40)


def noise(shape, dtype):
    """Any bit pattern, NaNs included. The array is read-only."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, np.random.default_rng(0).bytes(nbytes))


def assert_moved(result, x, shape, sources):
    """`result` is a new packed array of the elements of `x` with these flat indices."""
    assert (result.shape, result.dtype) == (tuple(shape), x.dtype)
    assert result.flags.c_contiguous and result.flags.writeable
    assert not np.shares_memory(result, x)
    data, size = x.tobytes(), x.itemsize
    assert result.tobytes() == b"".join(data[i * size : (i + 1) * size] for i in sources)


def darknet_pairs(shape, s):
    """Each flat index of `shape`, with its place when channel groups spread over s x s pixels."""
    _, c, h, w = shape
    for index, (image, channel, y, x) in enumerate(np.ndindex(*shape)):
        group, plane = divmod(channel, c // s**2)
        row = (image * c // s**2 + plane) * h * s + y * s + group // s
        yield index, row * w * s + x * s + group % s


@examples
@given(data=st.data(), shape=st.lists(st.integers(0, 5), max_size=6), dtype=DTYPES)
def test_permute_follows_indices(backend, data, shape, dtype):
    order = data.draw(st.permutations(range(len(shape))))
    x, result_shape = noise(shape, dtype), [shape[axis] for axis in order]
    sources = [
        sum(i * math.prod(shape[axis + 1 :]) for i, axis in zip(index, order, strict=True))
        for index in np.ndindex(*result_shape)
    ]
    assert_moved(permute(x, order, backend=backend), x, result_shape, sources)


@examples
@given(s=st.integers(1, 4), sizes=st.tuples(*[st.integers(1, 3)] * 4), dtype=DTYPES)
def test_reorg_is_darknets_shuffle(backend, s, sizes, dtype):
    n, c, h, w = sizes
    x = noise((n, c * s * s, h * s, w * s), dtype)
    sources = [spread for _, spread in darknet_pairs(x.shape, s)]
    assert_moved(reorg(x, s, backend=backend), x, (n, c * s**4, h, w), sources)


@examples
@given(s=st.integers(1, 4), sizes=st.tuples(*[st.integers(1, 5)] * 4), dtype=DTYPES)
def test_reverse_reorg_spreads_channels(backend, s, sizes, dtype):
    n, c, h, w = sizes
    x = noise((n, c * s * s, h, w), dtype)
    sources = [index for index, _ in sorted(darknet_pairs(x.shape, s), key=lambda pair: pair[1])]
    assert_moved(reorg(x, s, reverse=True, backend=backend), x, (n, c, h * s, w * s), sources)


@pytest.mark.parametrize(("shape", "stride"), [((1, 64, 26, 26), 2), ((2, 18, 27, 33), 3)])
def test_reorg_agrees_with_opencv(backend, opencv_net, shape, stride):
    text = f"""input: "x" input_shape {{ dim: {list(shape)} }}
        layer {{ name: "y" type: "Reorg" bottom: "x" top: "y"
                 reorg_param {{ reorg_stride: {stride} }} }}"""
    net = opencv_net(text)
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    net.setInput(x)
    np.testing.assert_array_equal(reorg(x, stride, backend=backend), net.forward(), strict=True)


@pytest.mark.parametrize("shape", [(3, 37, 29, 41), (2, 20, 32, 64)])
def test_every_order_of_rank_four(backend, shape):
    x = noise(shape, "u4")
    for order in itertools.permutations(range(4)):
        np.testing.assert_array_equal(permute(x, order, backend=backend), x.transpose(order))


@settings(max_examples=100)
@given(order=st.permutations(range(4)), dtype=DTYPES, last=st.sampled_from([1, 3, 16, 300]))
def test_numpys_shortcuts_keep_every_dtype(order, dtype, last):
    x = noise((5, 32, 64, last), dtype)
    assert permute(x, order, backend="numpy").tobytes() == x.transpose(order).tobytes()


@pytest.mark.parametrize(
    "shape", [(3, 20, 128, 128), (5, 67, 131, 31), (1, 700, 701, 3), (1, 40, 32, 32)]
)
def test_numpy_joins_its_tiles_and_threads(shape):
    x = noise(shape, "u4")
    for order in itertools.permutations(range(1, 4)):
        assert np.array_equal(permute(x, (0, *order), backend="numpy"), x.transpose(0, *order))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 64, 26, 26), (2, 4, 2, 5000), (3, 40, 102, 90)])
def test_numpy_takes_every_other_word_from_pairs(shape, dtype):
    x = noise(shape, dtype)
    expected = x.reshape(shape[0], -1, 2, shape[3], 2).transpose(0, 2, 4, 1, 3)
    assert reorg(x, 2, backend="numpy").tobytes() == expected.tobytes()


def test_memory_serves_again_only_when_nothing_refers_to_it():
    x = noise((600, 700), "u4")
    for hold in lambda y: y[5:].T, lambda y: memoryview(y[5:].T), lambda y: y[5:].view("u4").T:
        held = hold(permute(x, (1, 0)))
        others = [permute(~x, (1, 0)) for _ in range(3)]
        assert np.array_equal(held, x[:, 5:])
    address = others.pop().ctypes.data
    others.append(np.empty_like(x))  # would take the block, had it been freed
    assert permute(x, (1, 0)).ctypes.data == address


def test_axes_left_out_follow_in_sequence(backend):
    x = noise((2, 3, 4, 5), "i2")
    np.testing.assert_array_equal(permute(x, [2], backend=backend), x.transpose(2, 0, 1, 3))
    assert_moved(permute(x, (), backend=backend), x, x.shape, range(x.size))


def test_inputs_need_not_be_packed_or_aligned(backend):
    x = noise((2, 16, 40, 60), "u4")
    unaligned = np.ndarray(x.shape, x.dtype, b"\0" + x.tobytes(), offset=1)
    for view in x[:, ::-2, 2:, ::3], x.T.copy().T, np.broadcast_to(x[:, :1], x.shape), unaligned:
        np.testing.assert_array_equal(permute(view, (3, 2, 1), backend=backend), view.T)
        np.testing.assert_array_equal(reorg(view, 2, backend=backend), reorg(view.copy(), 2))


def test_python_objects_stay_on_numpy():
    x = np.arange(90_000).astype(object).reshape(300, 300)
    assert permute(x, (1, 0)).tolist() == x.T.tolist()
    with pytest.raises(ValueError, match="object"):
        permute(x, (1, 0), backend="opencl")


@pytest.mark.parametrize("order", [(0, 0), (0, 3), (-1, 0), (0, 1, 2, 3), (0.0, 1), 2, None])
def test_bad_order_is_named(order):
    with pytest.raises(ValueError, match=f"order.*{re.escape(str(order))}"):
        permute(np.zeros((2, 3, 4)), order)


@pytest.mark.parametrize(
    ("shape", "stride", "reverse", "named"),
    [
        ((1, 4, 4, 4), 0, False, "stride.*not 0"),
        ((1, 4, 4, 4), -2, False, "stride.*not -2"),
        ((1, 4, 4, 4), 2.0, False, "stride.*not 2.0"),
        ((4, 4, 4), 2, False, r"\(4, 4, 4\)"),
        ((1, 6, 4, 4), 2, False, r"divisible by 4.*\(1, 6, 4, 4\)"),
        ((1, 6, 4, 4), 2, True, r"divisible by 4.*\(1, 6, 4, 4\)"),
        ((1, 4, 5, 4), 2, False, r"stride 2.*\(1, 4, 5, 4\)"),
        ((1, 4, 4, 5), 2, False, r"stride 2.*\(1, 4, 4, 5\)"),
    ],
)
def test_bad_reorg_is_named(shape, stride, reverse, named):
    with pytest.raises(ValueError, match=named):
        reorg(np.zeros(shape), stride, reverse=reverse)
