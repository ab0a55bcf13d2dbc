import itertools

import onnx
import pytest
from nets import PICTURE, SSD, YOLO, close, command, run

import ortops
from ortops.converter.targets import check_opset
from ortops.core.pictures import read_picture


def accepted(opset):
    try:
        check_opset(opset)
    except ortops.ConversionError:
        return False
    return True


OPSETS = list(itertools.takewhile(accepted, itertools.count(13)))


@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])
def test_every_opset_gives_the_same_detections(pair):
    pixels, options = read_picture(PICTURE)[None], {"nms": True, "preprocess": {"mean": 0}}
    [want] = run(ortops.convert(*pair, **options), pixels)
    assert OPSETS[-1] >= 21
    for opset in OPSETS:
        model = ortops.convert(*pair, opset=opset, **options)
        assert {entry.domain: entry.version for entry in model.opset_import}[""] == opset
        close(run(model, pixels, stock=True)[0], want)


@pytest.mark.parametrize("opset", [12, OPSETS[-1] + 1])
def test_other_opsets_are_refused(opset):
    with pytest.raises(ortops.ConversionError, match=f"between 13 and {OPSETS[-1]}"):
        ortops.convert(*YOLO, opset=opset)


@pytest.mark.parametrize("pair", [YOLO, SSD], ids=["yolo", "ssd"])
def test_a_standard_file_has_one_domain_and_no_functions(pair, tmp_path):
    command("convert", *pair, "-o", tmp_path / "a.onnx", "--target", "standard")
    model = onnx.load(tmp_path / "a.onnx")
    assert not model.functions
    assert {item.domain for item in (*model.opset_import, *model.graph.node)} == {""}
