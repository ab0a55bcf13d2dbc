"""What changing sizes, outputs and devices cost."""

import gc
import weakref

import cv2
import numpy as np
import onnxruntime as ort
import pytest
from nets import SSD, YOLO, caffemodel, layer, noise, prototxt

from ortops import dnn
from ortops.converter import OpenCvView
from ortops.dnn import devices, sessions, source

pytestmark = pytest.mark.filterwarnings("error")

POOL = layer("Pooling", "pool", extra="pooling_param { kernel_size: 3 stride: 2 }")
DENSE = (
    prototxt(
        layer("InnerProduct", "dense", extra="inner_product_param { num_output: 2 }"),
        shape=(1, 3, 2, 2),
    ),
    caffemodel({"dense": [noise(2, 12), noise(2)]}),
)


def run(net, x, *names):
    net.setInput(x)
    return net.forward(*names)


def test_all_sizes_and_batches_share_the_first_conversion(conversions, same):
    ours, theirs = (m.readNetFromCaffe(bytearray(prototxt(POOL))) for m in (dnn, cv2.dnn))
    for size in [*range(5, 40), *[9] * 40]:
        same(run(ours, x := noise(1 + size % 3, 3, size, 45 - size)), run(theirs, x))
    assert len(conversions) == 1


def test_a_classifier_takes_any_batch_without_converting(conversions):
    net = dnn.readNetFromCaffe(*DENSE)
    for batch in 1, 2, 5, 1:
        assert run(net, noise(batch, 3, 2, 2)).shape == (batch, 2)
    assert conversions == [(("in0_0", 3, 2, 2),)]


def test_a_net_that_needs_fixed_sizes_keeps_a_few_sessions(conversions):
    net = dnn.readNetFromCaffe(prototxt(layer("ShuffleChannel", "shuffle")))
    for channels in [*range(1, 13), 12, 11]:
        np.testing.assert_array_equal(run(net, x := noise(1, channels, 2, 2)), x)
    assert len(conversions) == 12 + 2  # and two attempts with a symbol for the channels
    [plan] = net._sessions.plans.values()
    assert len(plan.sessions.items) == sessions._MOST_SESSIONS


def test_a_size_that_does_not_fit_is_explained_and_leaves_the_net_usable(capfd):
    net = dnn.readNetFromCaffe(*DENSE)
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


def test_only_the_latest_nets_outlive_their_use():
    def load(shift):
        net = dnn.readNetFromCaffe(
            prototxt(layer("Power", "p", extra=f"power_param {{ shift: {shift} }}"))
        )
        run(net, noise(1, 3, 2, 2))
        return weakref.ref(net._sessions)

    loads = [load(shift) for shift in range(10)]
    gc.collect()
    assert [held() is not None for held in loads] == [False] * 2 + [True] * 8


def test_loading_again_shares_sessions_but_not_changes(conversions):
    first, second, third = (dnn.readNetFromCaffe(*DENSE) for _ in range(3))
    want = run(first, x := noise(1, 3, 2, 2))
    second.setParam("dense", 1, second.getParam("dense", 1) + 1)
    np.testing.assert_allclose(run(second, x), want + 1, rtol=1e-5)
    np.testing.assert_array_equal(run(third, x), want)
    np.testing.assert_array_equal(first.forward(), want)
    assert len(conversions) == 2


@pytest.mark.parametrize("large", [0, source.LARGE])
def test_a_net_keeps_the_files_that_it_read(large, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "LARGE", large)
    paths = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    nets = []
    for bias in 1, 2, 1:  # each overwrites the last in place
        paths[0].write_bytes(DENSE[0])
        paths[1].write_bytes(caffemodel({"dense": [noise(2, 12), np.float32([bias] * 2)]}))
        nets.append(dnn.readNet(*paths))
    for path in paths:
        path.unlink()
    assert [run(net, np.zeros((1, 3, 2, 2)))[0, 0] for net in nets] == [1, 2, 1]


def test_reading_blobs_lowers_once_and_converts_nothing(conversions, monkeypatch):
    net, reports = dnn.readNet(*YOLO), []
    run(net, noise(1, 3, 64, 64))
    report = OpenCvView.report
    monkeypatch.setattr(OpenCvView, "report", lambda *a, **k: reports.append(1) or report(*a, **k))
    assert sum(len(net.getLayer(name).blobs) for name in net.getLayerNames()) > 20
    net.forward()
    assert len(reports) == len(conversions) == 1


@pytest.mark.parametrize(
    ("backend", "target", "reason"),
    [("CUDA", "CUDA_FP16", "no CUDA provider"), ("OPENCV", "OPENCL", "has neither"),
     ("VKCOM", "VULKAN", "no provider")],
)  # fmt: skip
def test_falling_back_warns_once(backend, target, reason, monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])
    net = dnn.readNetFromCaffe(prototxt(POOL))
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        for size in (5, 6, 7):
            net.setPreferableBackend(getattr(dnn, f"DNN_BACKEND_{backend}"))
            net.setPreferableTarget(getattr(dnn, f"DNN_TARGET_{target}"))
            run(net, noise(1, 3, size, size))
    assert [warning.filename for warning in caught] == [__file__]


def test_cuda_is_tuned_for_in_the_targets_precision(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", devices.Device)
    table = dnn.readNet(*SSD)._table
    for target, precision in (
        (dnn.DNN_TARGET_CUDA, "float32"),
        (dnn.DNN_TARGET_CUDA_FP16, "float16"),
    ):
        placement = devices.choose(table, dnn.DNN_BACKEND_CUDA, target)
        assert placement == devices.Placement(devices.Device("cuda"), "gpu", precision)


@pytest.mark.parametrize("files", [SSD, YOLO])
def test_what_is_converted_for_cuda_gives_the_same_results(files, picture, same):
    plain, tuned = dnn.readNet(*files), dnn.readNet(*files)
    tuned._placement = devices.Placement(tune="gpu")  # run by the CPU
    blob = dnn.blobFromImage(picture, 1 if files is SSD else 1 / 255, (128, 96))
    same(run(tuned, blob), run(plain, blob))
    assert not tuned._latest[1].recipe.is_fixed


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
    session = net._latest[1].session
    assert session.backend == "opencl" and session._has_python_ops
