"""What docs/runtimes.md promises for each destination, on the sample detectors."""

import functools

import numpy as np
import pytest
from nets import PICTURE, SSD, YOLO, cfg, iou, noise, run
from PIL import Image
from runtimes.toolchains import TOOLCHAINS, RefusedError, within

import ortops
from ortops.core.pictures import read_picture

PIXELS = read_picture(PICTURE)
RGB = np.float32(Image.fromarray(PIXELS).resize((128, 128))).transpose(2, 0, 1)[None]
SCENES = {YOLO: RGB / 255, SSD: RGB[:, ::-1].copy()}
FEEDING = {YOLO: {}, SSD: {"mean": 0}}
FOR_TABLES = "web mnn opencv5 openvino"
detectors = pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])


@functools.cache
def standard(pair, **options):
    return ortops.convert(*pair, target="standard", **options)


def agree(toolchain, model, *turns):
    """Return ONNX Runtime's first output for each turn, having compared all."""
    assert toolchain.disagreement(model, *turns) <= 1
    return [run(model, *inputs)[0] for inputs in turns]


def confident(table):
    table = np.reshape(table, (-1, 7))
    return table[table[:, 2] > 0.5]


@within(" ".join(TOOLCHAINS))
@detectors
@pytest.mark.parametrize("layout", ["boxes", "raw"])
def test_unsuppressed_layouts_work_everywhere(toolchain, pair, layout):
    agree(toolchain, standard(pair, layout=layout), [SCENES[pair]])


@within("tensorrt ncnn mnn tract opencv4 opencv5 openvino")
@pytest.mark.parametrize(("pair", "opset"), [(YOLO, 9), (SSD, 11)], ids=["yolo-9", "ssd-11"])
def test_old_opsets(toolchain, pair, opset):
    agree(toolchain, standard(pair, layout="boxes", opset=opset), [SCENES[pair]])


@within("tensorrt opencv4")
@pytest.mark.parametrize("layout", ["deepstream", "ultralytics"])
def test_the_layouts_of_other_programs(toolchain, layout):
    agree(toolchain, standard(YOLO, layout=layout), [SCENES[YOLO]])


@within(f"tensorrt tract {FOR_TABLES}")
@detectors
def test_a_fixed_table(toolchain, pair):
    scene = SCENES[pair]
    model = standard(pair, max_detections=10)
    found, none = agree(toolchain, model, [scene], [np.full_like(scene, scene.mean())])
    assert len(confident(found)) == 6
    assert none.tolist() == [[[[0, -1, -1, -1, -1, -1, -1]] * 10]]


@within(FOR_TABLES)
@detectors
def test_detections_then_none_then_again(toolchain, pair):
    scene = SCENES[pair]
    blank = np.full_like(scene, scene.mean())
    found, none, _ = agree(toolchain, standard(pair, nms=True), [scene], [blank], [scene])
    assert len(confident(found)) == 6
    assert none.tolist() == [[[[0, -1, -1, -1, -1, -1, -1]]]]


@within("tensorrt web opencv5 openvino")
def test_boxes_at_symbolic_sizes(toolchain):
    model = standard(YOLO, layout="boxes", input_shapes=("N", 3, "H", "W"))
    agree(toolchain, model, [SCENES[YOLO]], [noise(2, 3, 96, 160, low=0)])


@within("opencv5 openvino")
@detectors
def test_pictures_of_two_sizes(toolchain, pair):
    settings = FEEDING[pair] | {"resize": "letterbox"}
    model = ortops.convert(*pair, target="standard", nms=True, preprocess=settings)
    whole, _ = agree(toolchain, model, [PIXELS[None]], [PIXELS[None, :, :420]])
    assert len(confident(whole)) == 6


@within("tensorrt web tract openvino")
@detectors
def test_pictures_of_one_size(toolchain, pair):
    settings = FEEDING[pair] | {"resize": "letterbox", "picture_size": PIXELS.shape[:2]}
    model = ortops.convert(*pair, target="standard", max_detections=8, preprocess=settings)
    assert "Shape" not in {node.op_type for node in model.graph.node}
    assert len(confident(agree(toolchain, model, [PIXELS[None]])[0])) == 6


@within("tensorrt opencv5 openvino")
@detectors
@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_lower_precisions_keep_the_detections(toolchain, pair, precision):
    options = {"precision": precision, "calibration": [SCENES[pair][..., ::-1]]}
    model = ortops.convert(*pair, target="standard", max_detections=10, **options)
    [outputs] = toolchain.results(model, [SCENES[pair]])  # which raises if it is not built
    wanted = confident(run(standard(pair, nms=True), SCENES[pair])[0])
    for table in map(confident, outputs):
        assert len(table) == len(wanted) == 6
        for row in wanted:
            assert max(iou(row[3:], other[3:]) for other in table if other[1] == row[1]) > 0.9


@pytest.mark.parametrize(
    ("toolchain", "pair", "unknown"),
    [
        ("opencv5", YOLO, None),  # it has a layer of its own that is named Reorg
        ("opencv5", SSD, "cannot be loaded by the DNN engine"),  # it does not name PriorBox
        ("openvino", YOLO, r"No conversion rule.*ai\.ortops\.Reorg"),
        ("openvino", SSD, r"No conversion rule.*ai\.ortops\.PriorBox"),
    ],
    ids=["opencv5-yolo", "opencv5-ssd", "openvino-yolo", "openvino-ssd"],
    indirect=["toolchain"],
)
def test_a_default_file_is_right_or_refused(toolchain, pair, unknown):
    if unknown is None:
        agree(toolchain, ortops.convert(*pair), [SCENES[pair]])
        return
    with pytest.raises(RefusedError, match=unknown):
        toolchain.results(ortops.convert(*pair), [SCENES[pair]])


@within(FOR_TABLES)
def test_a_distance_based_kind_with_many_classes(toolchain):
    definition = cfg("[yolo] classes=5 anchors=6,6 nms_kind=greedynms", shape=(10, 12, 12))
    model = ortops.convert(definition, target="standard", nms=True)
    x = noise(1, 10, 12, 12)
    found, _ = agree(toolchain, model, [x], [x - 9])
    assert found.shape[2] > 100


@within("mnn opencv5 openvino")
@pytest.mark.filterwarnings("ignore:.*Darknet ignores the key")
def test_suppression_in_a_loop(toolchain):
    definition = YOLO[0].read_text().replace("[region]", "[yolo]\nnms_kind=diounms")
    model = ortops.convert(definition.encode(), YOLO[1].read_bytes(), target="standard", nms=True)
    assert "Loop" in {node.op_type for node in model.graph.node}
    found, _ = agree(toolchain, model, [SCENES[YOLO]], [np.full_like(RGB, 0.5)])
    assert len(confident(found)) > 1
