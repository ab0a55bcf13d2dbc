"""The Python kernels are what runs, and they agree with the bodies."""

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ops.op_models import GOOD, layer_model, prior_inputs, prior_model, ramp, reorg_model

from ortops.ops import prior_box, reorg
from ortops.ops.state import state
from ortops.session import InferenceSession, register

pytest.importorskip("onnxruntime_extensions")


def both(model, feed, backend):
    body = ort.InferenceSession(model.SerializeToString())
    return InferenceSession(model, backend=backend).run(None, feed)[0], body.run(None, feed)[0]


def floats(low, high, count):
    return st.lists(st.floats(low, high, width=32), min_size=count, max_size=count)


@settings(max_examples=30)
@given(st.integers(1, 4), st.tuples(*[st.integers(1, 4)] * 4), st.sampled_from(reorg.DTYPES))
def test_reorg_equals_its_body(backend, s, sizes, dtype):
    shape = np.multiply(sizes, [1, s * s, s, s])
    x = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 127, shape).astype(dtype)
    kernel, body = both(reorg_model(s, dtype), {"x": x}, backend)
    np.testing.assert_array_equal(kernel, body, strict=True)


@settings(max_examples=30)
@given(st.data(), st.integers(1, 4), st.integers(1, 3), st.integers(0, 1))
def test_prior_box_equals_its_body(backend, data, sizes, offsets, clip):
    strategies = {
        "feature_size": st.tuples(*[st.integers(1, 20)] * 2),
        "image_size": st.tuples(*[st.integers(1, 700)] * 2),
        "width": floats(1, 400, sizes),
        "height": floats(1, 400, sizes),
        "offset_w": floats(0, 1, offsets),
        "offset_h": floats(0, 1, offsets),
        "step": st.tuples(*[st.just(0) | st.floats(1, 64, width=32)] * 2),
        "variance": floats(0.0625, 1, 4),
    }
    feed = prior_inputs(**data.draw(st.fixed_dictionaries(strategies)))
    kernel, body = both(prior_model(clip), feed, backend)
    np.testing.assert_array_equal(kernel, body, strict=True)


@pytest.mark.parametrize("dtype", reorg.DTYPES)
def test_each_dtype_reaches_the_kernel(calls, dtype):
    kernel, body = both(reorg_model(2, dtype), {"x": ramp(2, 4, 2, 6, dtype=dtype)}, "auto")
    np.testing.assert_array_equal(kernel, body, strict=True)
    assert calls == [("reorg", "auto")]


def test_each_kind_of_session_runs_what_it_should(calls, backend, monkeypatch):
    monkeypatch.setattr(state, "default_backend", "auto")
    for name, model, feed in [
        ("reorg", reorg_model(), GOOD),
        ("prior_box", prior_model(), prior_inputs()),
    ]:
        content = model.SerializeToString()
        ort.InferenceSession(content).run(None, feed)
        assert calls == []
        ort.InferenceSession(content, register(backend=backend)).run(None, feed)
        InferenceSession(content).run(None, feed)
        assert calls == [(name, backend), (name, "auto")]
        calls.clear()


def test_priors_are_computed_once_for_each_set_of_inputs(calls):
    session = InferenceSession(prior_model())
    first = session.run(None, prior_inputs())[0]
    expected = first.copy()
    first[:] = 7
    np.testing.assert_array_equal(session.run(None, prior_inputs())[0], expected)
    assert len(calls) == 1
    for name, value in prior_inputs().items():
        session.run(None, prior_inputs(**{name: value + 1}))
    InferenceSession(prior_model(clip=1)).run(None, prior_inputs())
    assert len(calls) == 10


def test_the_cache_keeps_the_newest_within_its_bound():
    cache = prior_box.Cache(3 * (800 + prior_box.ENTRY_OVERHEAD))
    for i in range(5):
        cache.add((i,), np.zeros(100))
    cache.add(("too large",), np.zeros(1000))
    assert list(cache.arrays) == [(3,), (4,)]


@pytest.mark.parametrize(
    "change", [{"step": [1]}, {"width": []}, {"height": [1]}, {"feature_size": [0, 2]}]
)
def test_bad_prior_inputs_are_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        InferenceSession(prior_model()).run(None, prior_inputs(**change))


@pytest.mark.parametrize(
    "function",
    [np.transpose, np.sum, lambda x: x[:, ::-2], lambda x: x[:0], lambda x: x > 9, np.float64],
)
def test_any_layout_and_dtype_survives_the_fast_path(function):
    (y,) = InferenceSession(layer_model("Layout", function)).run(None, GOOD)
    np.testing.assert_array_equal(y, np.float32(function(GOOD["x"])), strict=True)
