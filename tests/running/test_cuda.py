"""The CUDA engine against the CPU: with a pretend driver, and on a GPU where there is one."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import PICTURE, SSD, YOLO, caffemodel, command, layer, noise, prototxt

import ortops
from ortops.converter.passes.gpu import candidates, stages
from ortops.core.pictures import read_picture
from ortops.running import devices
from ortops.running.cuda import suppression
from ortops.running.cuda.engine import CudaEngine
from ortops.running.cuda.recording import Replay

PIXELS = read_picture(PICTURE)
ROLLED = [np.roll(PIXELS, 11 * index, 1) for index in range(9)]
MIXED = [*ROLLED, PIXELS[:200], PIXELS[:200, ::-1], PIXELS[:, :150], *ROLLED[:2]]
RAW = {"mean": 0}


def agree(results, wanted, threshold=0.25):
    """Each detection has its twin, but for those that TF32 may have moved across the threshold."""
    for pair in zip(results, wanted, strict=True):
        for one, other in pair, pair[::-1]:
            twins = (
                (one.classes[:, None] == other.classes)
                & (abs(one.scores[:, None] - other.scores) < 0.01)
                & (abs(one.boxes[:, None] - other.boxes).max(axis=2) < 1)
            )
            assert twins.any(axis=1)[one.scores > threshold * 1.1].all()
        assert (np.diff(pair[0].scores) <= 0).all()
    assert sum(map(len, wanted))


def engine_of(model):
    return model._state().engine


@pytest.fixture
def overflows(monkeypatch):
    calls, exactly = [], suppression.Suppressor._exactly
    monkeypatch.setattr(
        suppression.Suppressor, "_exactly", lambda *given: calls.append(1) or exactly(*given)
    )
    return calls


@pytest.mark.parametrize(
    ("pair", "preprocess"),
    [(YOLO, {}), (YOLO, {"resize": "letterbox"}), (SSD, RAW), (SSD, RAW | {"resize": "crop"})],
)
def test_one_picture_or_many(cuda, pair, preprocess, overflows):
    model = ortops.load(*pair, preprocess=preprocess, device=cuda, batch_size=4)
    want = ortops.load(*pair, preprocess=preprocess, device="cpu", tune=None)(MIXED)
    assert model.batch_size == 4
    agree([model(picture) for picture in MIXED], want)
    for _ in range(3):
        agree(model(MIXED), want)
    with ThreadPoolExecutor(4) as pool:
        agree(list(pool.map(model, MIXED)), want)
    assert engine_of(model)._nets[1].graph and engine_of(model)._nets[4].graph
    assert not overflows


@pytest.mark.parametrize("tables", [[(2, 8), (4, 8)], [(64, 1)], [(2, 8), (64, 1), (64, 8)]])
@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["darknet", "caffe"])
def test_what_the_table_cannot_hold_is_still_exact(cuda, pair, tables, overflows, monkeypatch):
    for module in stages, suppression:
        monkeypatch.setattr(module, "TABLES", tables)
    settings = {"preprocess": RAW, "score_threshold": 0.1}
    want = ortops.load(*pair, device="cpu", tune=None, **settings)(ROLLED)
    agree(ortops.load(*pair, device=cuda, batch_size=4, **settings)(ROLLED), want, 0.1)
    assert bool(overflows) == (tables[-1] != (64, 8))


@pytest.mark.parametrize(
    "options",
    [
        {"nms": True, "preprocess": True},
        {"layout": "raw"},
        {"input_shapes": ["N", 3, "H", "W"]},
        {"input_shapes": [2, 3, 128, 128]},
        {"tune": "cpu"},
        {"tune": "gpu", "preprocess": True},
    ],
    ids=str,
)
def test_any_converted_file(cuda, options, cache_folder):
    file = ortops.convert(*YOLO, **options).SerializeToString()
    want = ortops.load(*YOLO, device="cpu", tune=None)(ROLLED[:4])
    for _ in "cold", "warm":
        model = ortops.load(file, device=cuda, batch_size=2)
        agree(model(ROLLED[:4]), want)
        assert isinstance(engine_of(model), CudaEngine) == (
            2 not in options.get("input_shapes", ())
        )


@pytest.mark.parametrize("own_statistics", [False, True])
def test_pictures_share_a_batch_only_if_they_cannot_affect_each_other(cuda, own_statistics):
    extra = f"batch_norm_param {{ use_global_stats: {str(not own_statistics).lower()} }}"
    files = (
        prototxt(layer("BatchNorm", "y", extra=extra)),
        caffemodel({"y": [noise(3), noise(3, low=1, high=2), [1]]}),
    )
    model = ortops.load(*files, preprocess=RAW, device=cuda)
    assert (model.batch_size == 1) == own_statistics
    want = ortops.load(*files, preprocess=RAW, device="cpu")(MIXED)
    for got, wanted in zip(model(MIXED), want, strict=True):
        np.testing.assert_allclose(got["y"], wanted["y"], atol=0.02)


def test_a_replay_stands_in_for_a_session(cuda):
    for nms in False, True:  # the second cannot be recorded
        model = ortops.convert(*YOLO, input_shapes=[1, 3, 128, 128], tune="gpu", nms=nms)
        replay, session = Replay(model, devices.Device(cuda)), ortops.InferenceSession(model)
        for seed in range(4):
            feed = {"data": noise(1, 3, 128, 128, seed=seed, low=0)}
            np.testing.assert_allclose(
                replay.run(None, feed)[0][..., :5, :],
                session.run(None, feed)[0][..., :5, :],
                0.05,
                0.01,
            )


def test_a_forked_child_says_that_it_has_no_gpu(pretend_cuda, monkeypatch):
    named, auto = ortops.load(*YOLO, device="cuda"), ortops.load(*YOLO)
    want = auto(PIXELS)
    assert auto.device == "cuda:0"
    monkeypatch.setitem(devices._first_user, "cuda", -1)
    for model in named, auto:
        model._opened = model._opened._replace(process=-1)
    with pytest.raises(ortops.DeviceError, match="spawn"):
        named(PIXELS)
    with pytest.warns(RuntimeWarning, match="takes the CPU"):
        agree([auto(PIXELS)], [want])


@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["darknet", "caffe"])
def test_webgpu(pair):
    if reason := devices.problem(devices.Device("webgpu")):
        pytest.skip(reason)
    got, want = (ortops.load(*pair, preprocess=RAW, device=d)(MIXED) for d in ("webgpu", "cpu"))
    agree(got, want)


def test_bench(cuda, tmp_path):
    command("convert", *YOLO, "--input-shape", "N,3,H,W", "-o", file := tmp_path / "a.onnx")
    for model in [*YOLO, "--precision", "float16"], [file, "--input-shape", "2,3,64,64"]:
        report = json.loads(
            command("bench", *model, "--device", cuda, "--seconds", 0, "--json").stdout
        )
        assert report["device"] == "cuda:0" and report["latency_ms"]["median"] > 0


def test_a_full_table_serves_only_for_its_best_rows(cuda, monkeypatch):
    monkeypatch.setattr(candidates, "_FEW_SCORES", 0)
    for module in stages, suppression:
        monkeypatch.setattr(module, "TABLES", [(16, 8)])
    settings = {"score_threshold": 0, "max_detections": 5}
    got, want = (ortops.load(*YOLO, device=d, **settings)(ROLLED) for d in (cuda, "cpu"))
    for one, other in zip(got, want, strict=True):
        np.testing.assert_allclose(one.scores, other.scores, atol=0.01)


def test_an_iterator_may_reuse_its_buffer(cuda):
    def camera(buffer):
        for picture in ROLLED[:4]:
            buffer[:] = picture
            yield buffer

    model = ortops.load(*YOLO, device=cuda, batch_size=2)
    agree(model(camera(PIXELS.copy())), model([PICTURE]) + model(ROLLED[1:4]))
