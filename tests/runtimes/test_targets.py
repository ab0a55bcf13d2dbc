import itertools
import re
import zlib

import onnx
import pytest
from nets import PICTURE, SSD, YOLO, close, command, noise, run
from reference.cases import CASES
from reference.test_reference import check

import ortops
from ortops.converter import Options, finish, reopen
from ortops.converter.targets import check_opset
from ortops.core.pictures import read_picture

PIXELS = read_picture(PICTURE)[None]
detectors = pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])


def accepted(opset):
    try:
        check_opset(Options(opset=opset))
    except ortops.ConversionError:
        return False
    return True


OPSETS = list(itertools.takewhile(accepted, itertools.count(13)))


def opset_of(model):
    return {entry.domain: entry.version for entry in model.opset_import}[""]


@detectors
def test_every_opset_gives_the_same_detections(pair):
    options = {"nms": True, "preprocess": {"mean": 0}}
    [want] = run(ortops.convert(*pair, **options), PIXELS)
    assert OPSETS[-1] >= 21
    for opset in [11, 12, *OPSETS]:
        target = "standard" if opset < 13 else "onnxruntime"
        model = ortops.convert(*pair, opset=opset, target=target, **options)
        assert opset_of(model) == opset
        close(run(model, PIXELS, stock=True)[0], want)


@detectors
@pytest.mark.parametrize("opset", [9, 10])
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_the_oldest_opsets_take_pictures_and_give_a_fixed_table(pair, opset, precision):
    settings = {"mean": 0, "resize": "letterbox", "picture_size": PIXELS.shape[1:3]}
    options = {"max_detections": 6, "preprocess": settings, "precision": precision}
    model = ortops.convert(*pair, opset=opset, target="standard", **options)
    [got], [want] = run(model, PIXELS, stock=True), run(ortops.convert(*pair, **options), PIXELS)
    close(
        sorted(got[0, 0, :, 3]), sorted(want[0, 0, :, 3]), 1e-4 if precision == "float32" else 5e-3
    )


@pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_old_opset_gives_the_recorded_results(case):
    """Each case takes one opset, picked by its name. Only what that lacks may be refused."""
    opset = 9 + zlib.crc32(case.name.encode()) % 4
    try:
        check(case, target="standard", opset=opset)
    except ortops.ConversionError as error:
        if not re.search(r"layer '.*needs opset", str(error)):
            assert opset < 11 and f"cannot be written at opset {opset}" in str(error)
            check(case, target="standard", opset=11)


@pytest.mark.parametrize("opset", [9, 10])
def test_symbolic_sizes_at_the_oldest_opsets(opset):
    options = {"input_shapes": ["N", 3, "H", "W"], "layout": "boxes"}
    model = ortops.convert(*YOLO, target="standard", opset=opset, **options)
    x = noise(2, 3, 96, 160, low=0)
    for got, want in zip(run(model, x), run(ortops.convert(*YOLO, **options), x), strict=True):
        close(got, want)


@detectors
@pytest.mark.parametrize(("opset", "layout"), [(9, "raw"), (10, "ultralytics"), (12, "boxes")])
def test_a_file_of_an_old_opset_can_be_reopened(pair, opset, layout):
    wanted = Options.of(nms=True, preprocess={"mean": 0, "in_graph": True})
    settings = {"mean": 0, "in_graph": False}
    stored = ortops.convert(
        *pair, target="standard", opset=opset, layout=layout, preprocess=settings
    )
    [want] = run(ortops.convert(*pair, nms=True, preprocess={"mean": 0}), PIXELS)
    close(run(finish(reopen(stored), wanted), PIXELS)[0], want, 1e-4)


def test_a_layer_that_an_opset_cannot_hold_is_named():
    with pytest.raises(ortops.ConversionError, match=r"'detection_out'.*opset 9.*max_detections="):
        ortops.convert(*SSD, target="standard", opset=9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 8}, f"between 9 and {OPSETS[-1]}"),
        ({"opset": OPSETS[-1] + 1}, f"between 9 and {OPSETS[-1]}"),
        ({"opset": 12}, "needs target='standard'"),
    ],
)
def test_other_opsets_are_refused(options, message):
    with pytest.raises(ortops.ConversionError, match=message):
        ortops.convert(*YOLO, **options)


@pytest.mark.parametrize(("opset", "version"), [(9, 4), (11, 6), (13, 7), (18, 8), (21, 10)])
def test_the_ir_version_goes_with_the_opset(opset, version):
    assert ortops.convert(*YOLO, target="standard", opset=opset).ir_version == version


def test_functions_need_ir_version_8():
    assert ortops.convert(*YOLO, opset=13).ir_version == 8


@detectors
def test_a_standard_file_has_one_domain_and_no_functions(pair, tmp_path):
    command("convert", *pair, "-o", tmp_path / "a.onnx", "--target", "standard")
    model = onnx.load(tmp_path / "a.onnx")
    assert not model.functions
    assert {item.domain for item in (*model.opset_import, *model.graph.node)} == {""}
