import ast
import base64
import json

import numpy as np
import onnx
import pytest
from nets import PICTURE, SSD, YOLO, cfg, close, command, noise, run
from PIL import Image
from reference.cases import CASES

import ortops
from ortops.converter import Nms, Options, finish, reopen
from ortops.core.metadata import Metadata
from ortops.core.pictures import read_picture

LAYOUTS = ["raw", "boxes", "deepstream", "ultralytics"]
PIXELS = read_picture(PICTURE)[None, :, :420]
SETTINGS = {YOLO: {"resize": "letterbox"}, SSD: {"mean": 0, "resize": "letterbox"}}
detectors = pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])

# Two heads of one cell and one anchor each.
HEAD = "[yolo] classes=2 num=2 anchors=1,0.5,0.5,1 mask=%d"
TINY = cfg("[maxpool] size=2 stride=2", HEAD % 0, "[route] layers=0", HEAD % 1, shape=(7, 2, 2))
MAP = np.float32([0, 0, 0, 0, 0, 0, np.log(3)]).reshape(1, 7, 1, 1) * np.ones((2, 2), np.float32)
CORNERS = [[0.25, 0.375, 0.75, 0.625], [0.375, 0.25, 0.625, 0.75]]


def test_boxes_and_scores_over_all_heads():
    model = ortops.convert(TINY, layout="boxes")
    assert [y.name for y in model.graph.output] == ["boxes", "scores"]
    boxes, scores = run(model, MAP)
    close(boxes, [CORNERS])
    close(scores, [[[0.25, 0.375]] * 2])
    boxes, _ = run(ortops.convert(TINY, layout="deepstream"), MAP)
    close(boxes, np.reshape(CORNERS, (1, 2, 1, 4)))


def test_raw_maps_with_their_settings():
    model = ortops.convert(*YOLO, layout="raw")
    metadata, x = Metadata.of(model), noise(1, 3, 128, 128, low=0)
    [head] = metadata.maps
    assert head["outputs"] == [y.name for y in model.graph.output]
    assert (head["type"], head["settings"]["classes"]) == ("region", 3)
    assert len(head["settings"]["anchors"]) == 2 * head["settings"]["num"]
    decoder = onnx.ModelProto.FromString(base64.b64decode(metadata.decoder))
    wanted = run(ortops.convert(*YOLO, layout="boxes"), x)
    for got, want in zip(run(decoder, *run(model, x), stock=True), wanted, strict=True):
        close(got, want)


def test_priors_go_into_the_metadata():
    model, x = ortops.convert(*SSD, layout="raw"), noise(1, 3, 128, 128)
    [head] = Metadata.of(model).maps
    assert len(model.graph.output) == 2
    assert (head["settings"]["code_type"], head["settings"]["num_classes"]) == ("CENTER_SIZE", 4)
    close(head["constants"], run(ortops.convert(*SSD, outputs="priors"), x))


@detectors
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("shape", [None, ["N", 3, "H", "W"]], ids=["fixed", "symbolic"])
def test_a_file_in_any_layout_gives_the_same_detections(pair, layout, in_graph, shape):
    options = {"preprocess": SETTINGS[pair], "input_shapes": shape}
    [want] = run(ortops.convert(*pair, nms=True, **options), PIXELS)
    options["preprocess"] = SETTINGS[pair] | {"in_graph": in_graph}
    stored = ortops.convert(*pair, layout=layout, **options)
    [got] = run(finish(reopen(stored), Options.of(nms=True, preprocess=True)), PIXELS)
    assert (want[..., 2] > 0.5).sum() >= 4
    close(got, want, 1e-4)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.name.startswith("caffe/detection-")], ids=lambda c: c.name
)
def test_the_metadata_holds_each_rule_of_suppression(case):
    inputs = case.inputs()
    name = next(entry["name"] for entry in case.spec["outputs"] if entry.get("kind") == "rows")
    for layout in "raw", "deepstream":
        stored = ortops.convert(case.definition, case.weights(), outputs=name, layout=layout)
        model = finish(reopen(stored), Options.of(nms=True))
        case.check(name, run(model, *(inputs[x.name] for x in model.graph.input))[0])


@detectors
def test_a_table_can_be_suppressed_anew(pair):
    options = {"preprocess": SETTINGS[pair], "tune": "cpu"}
    stored = ortops.convert(*pair, nms=Nms(0.9), **options)
    [want] = run(ortops.convert(*pair, nms=Nms(0.001, 0.7), **options), PIXELS)
    assert want.shape[2] > run(stored, PIXELS)[0].shape[2]
    close(run(finish(reopen(stored), Options.of(nms=Nms(0.001, 0.7))), PIXELS)[0], want)


def test_what_has_no_layout_is_refused():
    with pytest.raises(ortops.ConversionError, match="layout= needs a detection head"):
        ortops.convert(*YOLO, layout="boxes", outputs="conv_0")
    with pytest.raises(ortops.ConversionError, match="is unsuppressed, and so has no nms"):
        ortops.convert(*YOLO, layout="boxes", nms=True)
    [case] = [c for c in CASES if c.name == "caffe/detection-per-class-boxes"]
    name = case.spec["outputs"][0]["name"]
    with pytest.raises(ortops.ConversionError, match="each class has boxes of its own"):
        ortops.convert(case.definition, case.weights(), layout="boxes", outputs=name)


def test_the_ultralytics_table_and_metadata():
    model = ortops.convert(TINY, layout="ultralytics", labels=["cat", "it's a 'dog'"])
    close(run(model, MAP)[0][0].T, [[1, 1, 1, 0.5, 0.25, 0.375], [1, 1, 0.5, 1, 0.25, 0.375]])
    said = {entry.key: entry.value for entry in model.metadata_props}
    assert ast.literal_eval(said["names"]) == {0: "cat", 1: "it's a 'dog'"}
    assert [said[key] for key in ("task", "imgsz", "stride")] == ["detect", "[2, 2]", "2"]
    table = finish(reopen(model), Options.of(nms=True))
    assert "names" not in {entry.key for entry in table.metadata_props}


def test_a_caffe_net_takes_what_ultralytics_feeds(tmp_path):
    flags = "--layout", "ultralytics", "--mean", "3,2,1", "--scale", 0.9
    command("convert", *SSD, "-o", tmp_path / "a.onnx", *flags)
    x = noise(1, 3, 128, 128, low=0)
    [table] = run(onnx.load(tmp_path / "a.onnx"), x)
    fed = np.float32((x[:, ::-1] * 255 - np.reshape([3, 2, 1], (3, 1, 1))) * 0.9)
    _, scores = run(ortops.convert(*SSD, layout="boxes"), fed)
    close(table[0, 5:], scores[0].T[1:], 1e-4)
    assert not table[0, 4].any()  # the background
    with pytest.raises(ortops.ConversionError, match=r"how were pictures fed.*in_graph"):
        ortops.convert(*SSD, layout="ultralytics")


@detectors
@pytest.mark.parametrize(
    "flags",
    [
        *(f"--layout {layout}" for layout in LAYOUTS),
        "--layout raw --target standard --opset 9",
        "--max-detections 9",
        "--max-detections 9 --picture-size 100 200",
    ],
)
def test_the_run_command_takes_any_layout(pair, flags, tmp_path):
    feeding = ["--mean", 0] if pair is SSD else []
    only_recorded = [] if "--picture-size" in flags else ["--no-preprocess"]
    command("convert", *pair, "-o", tmp_path / "a.onnx", *flags.split(), *feeding, *only_recorded)
    Image.open(PICTURE).resize((200, 100)).save(picture := tmp_path / "a.png")
    got, want = (
        json.loads(command("run", *files, picture, "--json").stdout)[0]["detections"]
        for files in ([tmp_path / "a.onnx"], [*pair, *feeding])
    )
    assert len(want) >= 4
    got, want = (sorted([*d["box"], d["class"], d["score"]] for d in rows) for rows in (got, want))
    np.testing.assert_allclose(got, want, atol=0.11)  # boxes are rounded to a tenth of a pixel
