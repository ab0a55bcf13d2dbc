import base64

import numpy as np
import onnx
import pytest
from nets import PICTURE, SSD, YOLO, cfg, close, noise, run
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
