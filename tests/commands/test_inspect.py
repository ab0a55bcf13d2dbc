import json

from nets import SSD, YOLO, cfg, command, layer, prototxt

import ortops
from ortops.inspection import inspect_converted, inspect_legacy


def test_shapes_parameters_and_flops_without_weights():
    overview = inspect_legacy(cfg("[conv] filters=4 size=3 stride=2 pad=1", "[connected] output=5"))
    assert [(row.shapes, row.parameters, row.flops) for row in overview.layers] == [
        ([[1, 4, 4, 4]], 4 * 27 + 4, 2 * 27 * 64),
        ([[1, 5]], 5 * 64 + 5, 2 * 5 * 64),
    ]


def test_a_converted_model_does_the_same_arithmetic():
    assert inspect_converted(ortops.convert(*SSD)).flops == inspect_legacy(*SSD).flops > 0


def test_it_goes_on_past_what_is_unsupported(tmp_path):
    text = prototxt(
        layer("Odd", "a"), layer("ReLU", "b", "a"), layer("Flatten", "c"), layer("Odder", "d", "b")
    )
    (path := tmp_path / "a.prototxt").write_bytes(text)
    report = json.loads(command("inspect", path, "--json").stdout)
    assert [row["shapes"] for row in report["layers"]] == [[None], [None], [[1, 192]], [None]]
    assert len(report["problems"]) == 2
    assert command("inspect", path).stdout.count("unsupported") == 2


def test_weights_are_checked_if_given():
    assert inspect_legacy(*YOLO).problems == []
    assert "too short" in inspect_legacy(YOLO[0], YOLO[1].read_bytes()[:-4]).problems[0]
