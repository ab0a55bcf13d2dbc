"""What changing sizes, outputs and devices cost."""

import gc
import weakref

import cv2
import numpy as np
import onnxruntime as ort
import pytest
from nets import SSD, caffemodel, layer, noise, prototxt

from ortops import dnn
from ortops.dnn import devices, sessions

pytestmark = pytest.mark.filterwarnings("error")

POOL = layer("Pooling", "pool", extra="pooling_param { kernel_size: 3 stride: 2 }")


def run(net, x, *names):
    net.setInput(x)
    return net.forward(*names)


def test_new_sizes_share_one_conversion(conversions, same):
    ours, theirs = (m.readNetFromCaffe(bytearray(prototxt(POOL))) for m in (dnn, cv2.dnn))
    for size in [*range(5, 40)] * 2:
        same(run(ours, x := noise(1, 3, size, 45 - size)), run(theirs, x))
    assert len(conversions) == 2
    for batch in (2, 5, 3):
        same(run(ours, x := noise(batch, 3, 9, 9)), run(theirs, x))
    assert len(conversions) == 3


def test_a_steady_size_earns_a_fixed_session_ever_more_rarely(conversions):
    net = dnn.readNetFromCaffe(prototxt(POOL))
    for size in range(5, 25):
        for _ in range(20):
            run(net, noise(1, 3, size, size))
    assert conversions[2:] == [((1, 3, 6, 6),)]


def test_a_net_that_needs_fixed_sizes_keeps_a_few_sessions(conversions):
    net = dnn.readNetFromCaffe(prototxt(layer("ShuffleChannel", "shuffle")))
    for channels in [*range(1, 13), 12, 11]:
        np.testing.assert_array_equal(run(net, x := noise(1, channels, 2, 2)), x)
    assert len(conversions) == 12 + 1  # and one attempt with a symbol
    [plan] = net._sessions.plans.values()
    assert len(plan.fixed) == sessions._MOST_FIXED


def test_a_size_that_does_not_fit_is_explained_and_leaves_the_net_usable(capfd):
    dense = layer("InnerProduct", "dense", extra="inner_product_param { num_output: 2 }")
    weights = caffemodel({"dense": [noise(2, 12), noise(2)]})
    net = dnn.readNetFromCaffe(prototxt(dense, shape=(1, 3, 2, 2)), weights)
    want = run(net, noise(1, 3, 2, 2))
    with pytest.raises(dnn.error, match=r"layer 'dense'.*input size"):
        run(net, noise(1, 3, 3, 3))
    np.testing.assert_allclose(run(net, noise(4, 3, 2, 2))[:1], want, rtol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_cycling_through_many_outputs_settles(conversions):
    shifts = [layer("Power", f"p{i}", extra=f"power_param {{ shift: {i} }}") for i in range(12)]
    net, x, counts = dnn.readNetFromCaffe(prototxt(*shifts)), noise(1, 3, 8, 8), []
    for _ in range(4):
        for i in range(12):
            np.testing.assert_allclose(run(net, x, f"p{i}"), x + i)
        counts.append(len(conversions))
    assert counts[-1] == counts[-2]
    assert len(net._sessions.plans) <= sessions._MOST_PLANS


def test_a_dropped_net_frees_its_sessions_at_once():
    net = dnn.readNet(*SSD)
    run(net, noise(1, 3, 64, 64))
    held = weakref.ref(net._sessions)
    gc.disable()
    try:
        del net
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("backend", "target", "reason"),
    [("CUDA", "CUDA_FP16", "lacks the CUDA"), ("OPENCV", "OPENCL", "has neither"),
     ("VKCOM", "VULKAN", "no provider")],
)  # fmt: skip
def test_falling_back_warns_once(backend, target, reason, monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: [devices.CPU])
    net = dnn.readNetFromCaffe(prototxt(POOL))
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        for size in (5, 6, 7):
            net.setPreferableBackend(getattr(dnn, f"DNN_BACKEND_{backend}"))
            net.setPreferableTarget(getattr(dnn, f"DNN_TARGET_{target}"))
            run(net, noise(1, 3, size, size))
    assert [warning.filename for warning in caught] == [__file__]


def test_an_available_provider_is_chosen(monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    device = devices.choose(dnn.readNet(*SSD)._graph.net, dnn.DNN_BACKEND_CUDA, dnn.DNN_TARGET_CUDA)
    assert device.provider == "CUDAExecutionProvider"


def test_the_opencl_target_runs_the_kernels_there(picture, same):
    pytest.importorskip("onnxruntime_extensions")
    try:
        devices.kernels.check_backend("opencl")
    except devices.kernels.OpenCLUnavailableError as reason:
        pytest.skip(str(reason))
    net, blob = dnn.readNet(*SSD), dnn.blobFromImage(picture, 1, (128, 128))
    want = run(net, blob)
    net.setPreferableTarget(dnn.DNN_TARGET_OPENCL)
    same(run(net, blob), want)
    [plan] = net._sessions.plans.values()
    [session] = plan.fixed.values()
    assert session.backend == "opencl" and session._has_python_ops
