import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from nets import NAMES, PICTURE, SAMPLES, SSD, YOLO, cfg, iou, layer, prototxt
from PIL import Image

import ortops
from ortops.converter import pipeline
from ortops.core.pictures import read_picture
from ortops.running import building
from ortops.running.results import best_classes

TRUTH = json.loads((SAMPLES / "shapes.json").read_text())
PIXELS = read_picture(PICTURE)
RAW = {"preprocess": {"mean": 0}}
COLOUR = layer("Pooling", "colour", extra="pooling_param { pool: AVE global_pooling: true }")


@pytest.fixture(scope="module")
def yolo():
    return ortops.load(*YOLO, labels=NAMES, device="cpu")


def same(one, other, tolerance=1e-3):
    assert one.labels == other.labels and len(one)
    np.testing.assert_allclose(one.scores, other.scores, atol=tolerance)
    np.testing.assert_allclose(one.boxes, other.boxes, atol=100 * tolerance)


def test_detections(yolo):
    result = yolo(PICTURE)
    assert sorted(result.labels) == sorted(truth["label"] for truth in TRUTH)
    assert (np.diff(result.scores) <= 0).all()
    for truth in TRUTH:
        alike = result.boxes[result.classes == yolo.labels.index(truth["label"])]
        assert max(iou(box, np.array(truth["box"])) for box in alike) > 0.7
    assert json.loads(result.to_json())["detections"][0]["label"] == result.labels[0]
    assert 0.01 < (np.asarray(result.draw()) != PIXELS).any(axis=2).mean() < 0.2
    nothing = yolo(np.full((20, 30), 128, np.uint8))
    assert nothing.boxes.shape == (0, 4) and nothing.to_dict() == {"detections": []}


def test_every_form_of_picture(yolo):
    rgba = np.dstack([PIXELS, PIXELS[..., :1]])
    forms = [str(PICTURE), PICTURE.read_bytes(), Image.open(PICTURE), np.asfortranarray(rgba)]
    for result in *yolo(forms), *yolo(np.stack([PIXELS] * 2)), *yolo(iter([PIXELS])):
        same(result, yolo(PIXELS))
    large, small = yolo([PIXELS.repeat(2, 0).repeat(2, 1), PIXELS])
    np.testing.assert_allclose(np.sort(large.boxes, 0) / 2, np.sort(small.boxes, 0), atol=3)
    assert yolo([]) == []


@pytest.mark.parametrize("bad", [PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS[:0], None, [[1]]])
def test_what_is_no_picture_is_refused(yolo, bad):
    with pytest.raises((TypeError, ValueError), match="a picture"):
        yolo(bad)


def test_arrays_are_rgb_unless_load_is_told(yolo):
    bgr = {"preprocess": {"picture": "bgr"}, "labels": NAMES}
    told = ortops.load(*YOLO, **bgr)
    for result in (
        told(PIXELS[..., ::-1]),
        told(PICTURE),
        ortops.load(ortops.convert(*YOLO, **bgr))(PIXELS),
    ):
        same(result, yolo(PIXELS), 5e-3)


def test_classes_and_named_arrays():
    picture = np.full((5, 9, 3), (200, 100, 40), np.uint8)
    result = ortops.load(prototxt(COLOUR), labels=["b", "g", "r"], top=2, **RAW)(picture)
    assert result.labels == ["r", "g"]
    np.testing.assert_allclose([*result.scores, *result.all_scores], [200, 100, 40, 100, 200], 1e-3)
    arrays = ortops.load(prototxt(layer("Power", "y")), **RAW)(picture)
    assert list(arrays) == ["y"] and arrays["y"].shape[:2] == (1, 3)
    assert json.loads(arrays.to_json())["outputs"][0]["values"] == arrays["y"].tolist()
    assert best_classes(np.float32([1, np.nan, 3, 3, 3]), 2).tolist() == [2, 3]
    assert best_classes(np.float32([np.nan, 1, np.nan]), 2).tolist() == [1, 0]


def test_a_converted_file_with_external_data(yolo, tmp_path):
    onnx.save(ortops.convert(*YOLO), path := tmp_path / "a.onnx", save_as_external_data=True)
    same(ortops.load(path, labels=NAMES)(PIXELS), yolo(PIXELS), 5e-3)
    with pytest.raises(ValueError, match="legacy models only"):
        ortops.load(path, outputs="conv_0")


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "cannot run on cuda:99"),
        ({"top": 0}, "top must be"),
        ({"score_threshold": 25}, "between 0 and 1"),
        ({"score_threshold": 0.5, "nms": {"score_threshold": 0.1}}, "twice"),
        ({"label": NAMES}, "labels"),
    ],
)
def test_bad_options(keywords, cause):
    with pytest.raises((TypeError, ValueError, ortops.DeviceError), match=cause):
        ortops.load(*YOLO, **keywords)


def test_threads_and_a_fork(yolo):
    pictures = [np.roll(PIXELS, 7 * index, 1) for index in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(pool.map(yolo, pictures), yolo(pictures), strict=True):
            same(got, want)
    want = yolo(PIXELS)
    child = multiprocessing.get_context("fork").Process(target=lambda: same(yolo(PIXELS), want))
    child.start()
    child.join(30)
    assert child.exitcode == 0


@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["darknet", "caffe"])
def test_a_pickle_needs_no_files(pair, tmp_path):
    *files, names = (shutil.copy(path, tmp_path) for path in (*pair, NAMES))
    model = ortops.load(*files, labels=names, score_threshold=0.1, **RAW)
    other = ortops.load(*files, **RAW)
    content = pickle.dumps(model)
    shutil.rmtree(tmp_path)
    twice = pickle.loads(pickle.dumps(pickle.loads(content)))
    same(twice(PIXELS), model(PIXELS), 5e-3)
    with pytest.raises(ValueError, match="changed or gone"):
        pickle.dumps(other)


def test_a_warm_start_imports_neither_onnx_nor_the_converter(cache_folder):
    want = ortops.load(*SSD, **RAW)(PICTURE).to_json()
    code = """
import sys, ortops
print(ortops.load(*sys.argv[1:3], preprocess={"mean": 0})(sys.argv[3]).to_json())
assert not {"onnx", "onnx_ir", "ortops.converter"} & sys.modules.keys()"""
    line = [sys.executable, "-c", code, *SSD, PICTURE]
    assert subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout == want + "\n"


def test_the_cache_follows_files_and_options(cache_folder, tmp_path, monkeypatch):
    builds = []
    monkeypatch.setattr(
        building,
        "finish",
        lambda *a, **keywords: builds.append(1) or ortops.converter.finish(*a, **keywords),
    )
    names = tmp_path / "a.names"
    for text, threshold, count in (
        ("abc", 0.3, 1),
        ("abc", 0.3, 1),
        ("xyz", 0.3, 2),
        ("xyz", 0.4, 3),
    ):
        names.write_text("\n".join(text))
        model = ortops.load(*YOLO, labels=names, score_threshold=threshold, device="cpu")
        assert (model.labels, len(builds)) == (list(text), count)


def test_a_recurrent_net_keeps_its_state_in_a_stream_alone():
    lstm = "[conv_lstm] output=2 size=1 pad=1 peephole=0 activation=linear"
    model = ortops.load(cfg(lstm), stand_in_weights=True)
    (name, *_), twice = model(PIXELS), [PIXELS] * 2
    apart, frames = ([y[name] for y in results] for results in (model(twice), model.stream(twice)))
    np.testing.assert_array_equal(apart, [frames[0]] * 2)
    assert abs(frames[1] - frames[0]).max() > 1e-3


def test_a_declared_batch_is_not_ten_copies():
    model = ortops.load(prototxt(COLOUR, shape=(10, 3, 8, 8)), device="cpu", **RAW)
    assert model._state().engine.session.get_inputs()[0].shape[0] == 1


def test_thresholds_go_below_the_definitions_or_are_refused():
    strict = SSD[0].read_bytes().replace(b"threshold: 0.05", b"threshold: 0.9999")
    want = ortops.load(*SSD, score_threshold=0.1, **RAW)(PIXELS)
    assert len(ortops.load(strict, SSD[1], **RAW)(PIXELS)) < len(want)
    same(ortops.load(strict, SSD[1], score_threshold=0.1, **RAW)(PIXELS), want)
    sealed = ortops.convert(*SSD, **RAW)  # as the first release wrote it
    for entry in list(sealed.metadata_props):
        if entry.key in ("ortops.boxes", "ortops.scores"):
            sealed.metadata_props.remove(entry)
    same(ortops.load(sealed, score_threshold=0.1)(PIXELS), want, 5e-3)
    with pytest.raises(ValueError, match=r"fixed \(scores above 0.05\)"):
        ortops.load(sealed, score_threshold=0.01)


def test_tuning_suits_the_number_of_threads(monkeypatch, cache_folder):
    asked, real = [], pipeline.Processor
    monkeypatch.setattr(pipeline, "Processor", lambda n, **rest: asked.append(n) or real(n, **rest))
    for threads in 1, None, 1:  # the last comes from the cache
        ortops.load(*YOLO, threads=threads, device="cpu")
    assert asked == [1, 0]
