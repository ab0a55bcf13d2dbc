"""Tuning for CUDA changes no result. The CPU runs both sides here."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from nets import PICTURE, SSD, YOLO, caffemodel, cfg, layer, noise, prototxt

import ortops
from ortops.converter.frontends.blocks.detections import detection_table
from ortops.converter.graph import building, op
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.passes.gpu import candidates, shortcut
from ortops.core.pictures import read_picture
from ortops.core.stages import read_table
from ortops.core.suppression import Suppression
from ortops.running.results import detection_rows


def tuned(*files, tolerance=1e-4, **options):
    """Compare the results, and return the tuned file's operators."""
    options["stand_in_weights"] = len(files) == 1
    models = [ortops.convert(*files, tune=tune, **options) for tune in (None, "gpu")]
    sessions = list(map(ortops.InferenceSession, models))
    (x,) = sessions[0].get_inputs()
    pixels = read_picture(PICTURE)[None, :70:2, :100:2].copy()
    shape = [size if isinstance(size, int) else 2 for size in x.shape]
    feed = {x.name: pixels if "uint8" in x.type else noise(*shape)}
    for want, got in zip(*(session.run(None, feed) for session in sessions), strict=True):
        np.testing.assert_allclose(
            got, want, tolerance, tolerance * np.abs(want).max(), strict=True
        )
    return Counter(node.op_type for node in models[1].graph.node)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 1e-2)])
@pytest.mark.parametrize("batch", [1, "N"])
def test_a_yolo(batch, precision, tolerance):
    def head(mask, extra=""):
        yolo = f"[yolo] mask={mask} num=4 classes=30 anchors=2,3,4,5,6,7,8,9 {extra}"
        return "[convolutional] filters=70 size=1 activation=linear", yolo

    definition = cfg(
        "[convolutional] filters=8 size=3 pad=1 batch_normalize=1 activation=leaky",
        "[maxpool] size=2 stride=2",
        "[convolutional] filters=8 size=1 batch_normalize=1 activation=mish",
        "[maxpool] size=9 stride=1",
        *head("0,1", "scale_x_y=1.2"),
        "[route] layers=2",
        "[upsample] stride=2",
        *head("2,3", "scale_x_y=1.1"),
        shape=(3, 24, 20),
    )
    options = {"input_shapes": [batch, 3, 24, 20], "precision": precision, "layout": "boxes"}
    kinds = tuned(definition, tolerance=tolerance, **options)
    assert (kinds["Exp"], kinds["Softplus"], kinds["HardSigmoid"], kinds["MaxPool"]) == (1, 1, 0, 3)


def test_siblings_and_normalizations():
    def conv(name, filters):
        extra = f"convolution_param {{ num_output: {filters} kernel_size: 1 }}"
        return layer("Convolution", name, "lrn", extra=extra), layer(
            "ReLU", f"{name}_relu", name, name
        )

    definition = prototxt(
        layer("BatchNorm", "norm"),
        layer("LRN", "lrn", "norm", extra="lrn_param { local_size: 3 alpha: 0.5 }"),
        *conv("a", 3),
        *conv("b", 4),
        shape=(1, 5, 4, 4),
    )
    blobs = {name: [noise(n, 5, 1, 1, seed=n), noise(n)] for name, n in (("a", 3), ("b", 4))}
    kinds = tuned(
        definition, caffemodel(blobs | {"norm": [noise(5), noise(5, low=1, high=2), [1]]})
    )
    assert (kinds["Conv"], kinds["Relu"], kinds["LRN"], kinds["BatchNormalization"]) == (2, 1, 0, 0)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, {"resize": "letterbox"}, {"resize": "crop"}, {"resize": "letterbox", "fill": "reflect"}],
    ids=str,
)
def test_a_picture_is_transposed_once_and_last(channels, settings):
    preprocess = {"mean": noise(channels, 8, 12), "scale": 0.5, **settings}
    model = prototxt(layer("AbsVal", "y"), shape=(1, channels, 8, 12))
    assert tuned(model, preprocess=preprocess)["Transpose"] == 1


@pytest.mark.parametrize("few", [10**6, 0], ids=["at once", "by blocks"])
@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"distance_power": 0.6},
        {"background": 1, "top_k": 9, "keep_top_k": 20},
        {"score_threshold": 0.1, "keep_top_k": 10},  # a full table will do
        {"first_label": 1, "iou_threshold": 0.0},
    ],
    ids=str,
)
def test_the_table_of_candidates_is_exact_or_in_doubt(rule, few, monkeypatch):
    monkeypatch.setattr(candidates, "_FEW_SCORES", few)
    rule = Suppression(**{"iou_threshold": 0.3, "score_threshold": 0.9} | rule)
    model = new_model("both", [new_input("b", [1, 200, 4]), new_input("s", [1, 200, 3])], 18)
    with building(model.graph):
        table = candidates.candidate_table(*model.graph.inputs, rule, 64, 5)
        model.graph.outputs[:] = table, op.Identity(detection_table(*model.graph.inputs, rule))
    session, sure = ortops.InferenceSession(ir.to_proto(model)), 0
    for seed in range(30):
        corner, size = noise(1, 200, 2, seed=seed), noise(1, 200, 2, seed=seed + 50, low=-0.1)
        scores = noise(1, 200, 3, seed=seed + 100, low=0, high=0.95 + seed / 300)
        table, exact = session.run(None, {"b": np.dstack([corner, corner + size]), "s": scores})
        if (rows := read_table(table[0], rule.keep_top_k)) is not None:
            np.testing.assert_array_equal(rows, detection_rows([exact], rule.score_threshold))
            sure += 1
    assert sure > 5


@pytest.mark.parametrize("length", [1024, 8], ids=["sure", "in doubt"])
@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["darknet", "caffe"])
def test_a_files_detections_take_the_shortcut(pair, length, monkeypatch):
    monkeypatch.setattr(shortcut, "_LENGTH", length)
    options = {"nms": {"score_threshold": 0.01}, "input_shapes": ["N", 3, 128, 128]}
    models = [
        ortops.convert(*pair, tune=t, preprocess={"mean": 0}, **options) for t in (None, "gpu")
    ]
    assert models[1].graph.node[-1].op_type == "If"
    onnx.checker.check_model(models[1], full_check=True)
    pixels, sessions = read_picture(PICTURE), list(map(ortops.InferenceSession, models))
    for batch in [pixels, pixels[::-1], pixels // 2], [pixels * 0 + 128] * 2:
        want, got = (session.run(None, {"image": np.stack(batch)})[0] for session in sessions)
        np.testing.assert_allclose(got, want, atol=1e-4, strict=True)
    assert len(ortops.load(models[1], score_threshold=0.5)(pixels)) == 6
