"""Every rule of suppression, in each of the forms that compute it, against plain NumPy."""

import numpy as np
import onnx_ir as ir
import pytest
from nets import SSD, YOLO, cfg, close, noise, run, shape_of

import ortops
from ortops.converter.frontends.blocks.detections import detection_table
from ortops.converter.graph import building
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.graph.rewriting import prune
from ortops.core.suppression import Suppression

RULES = {
    "plain": {},
    "top_k": {"top_k": 7, "keep_top_k": 9, "background": 0},
    "background": {"background": 2},
    "eta": {"iou_threshold": 0.7, "eta": 0.9, "top_k": 30},
    "distance": {"iou_threshold": 0.2, "distance_power": 0.6},
    "across": {"across_classes": True, "first_label": 1},
    "smaller": {"over": "smaller"},
    "kept": {"over": "kept"},
    "nothing": {"score_threshold": 1.0},
}


def overlap(kept, box, rule):
    areas = [np.prod(np.clip(b[2:] - b[:2], 0, None)) for b in (kept, box)]
    shared = np.prod(
        np.clip(np.minimum(kept[2:], box[2:]) - np.maximum(kept[:2], box[:2]), 0, None)
    )
    whole = {"union": sum(areas) - shared, "smaller": min(areas), "kept": areas[0]}[rule.over]
    if not shared or rule.distance_power is None:
        return shared and shared / whole
    distance = np.sum(((kept[:2] + kept[2:] - box[:2] - box[2:]) / 2) ** 2)
    diagonal = np.sum((np.maximum(kept[2:], box[2:]) - np.minimum(kept[:2], box[:2])) ** 2)
    return shared / whole - (distance / diagonal) ** rule.distance_power


def greedy(boxes, scores, rule, most=None):
    """Return one picture's rows, without the first column."""
    columns = [c for c in range(scores.shape[1]) if c != rule.background]
    groups = [scores.argmax(1)] if rule.across_classes else [[c] * len(boxes) for c in columns]
    rows = []
    for labels in groups:
        own, kept, bar = scores[np.arange(len(boxes)), labels], [], rule.iou_threshold
        for i in np.argsort(-own)[: rule.top_k]:
            if own[i] > rule.score_threshold and all(
                overlap(k, boxes[i], rule) <= bar for k in kept
            ):
                kept.append(boxes[i])
                rows.append([labels[i] + rule.first_label, own[i], *boxes[i]])
                bar *= rule.eta if bar > 0.5 else 1
    winners = sorted(rows, key=lambda row: -row[1])[: rule.keep_top_k][:most]
    return [row for row in rows if row in winners]


def scene(batch, count, classes=5):
    low = noise(batch, count, 2, low=0, high=0.6)
    sizes = noise(batch, count, 2, seed=1, low=-0.03, high=0.5)  # a few are inverted
    return np.concatenate([low, low + sizes], 2), noise(batch, count, classes, seed=2, low=0)


def table_model(rule, batch, count, rows=None):
    inputs = [new_input("boxes", [batch, count, 4]), new_input("scores", [batch, count, 5])]
    model = new_model("table", inputs, 18)
    with building(model.graph):
        model.graph.outputs.append(detection_table(*inputs, rule, rows))
    prune(model)
    return ir.to_proto(model)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("rows", [None, 4, 150])
@pytest.mark.parametrize("sizes", [(1, 40), (2, 40), ("N", "A")], ids=str)
def test_each_rule(name, rows, sizes):
    rule = Suppression(**{"iou_threshold": 0.3, "score_threshold": 0.4} | RULES[name])
    boxes, scores = scene(1 if sizes[0] == 1 else 2, 40)
    [got] = run(table_model(rule, *sizes, rows), boxes, scores, stock=True)
    found = [greedy(*picture, rule, rows) for picture in zip(boxes, scores, strict=True)]
    length = rows or int(not any(found))
    want = [
        [image, *row]
        for image, own in enumerate(found)
        for row in own + [[-1] * 6] * (length - len(own))
    ]
    close(got, [[want]])


def test_overlaps_in_several_blocks():
    rule, (boxes, scores) = Suppression(0.1, distance_power=0.6, score_threshold=0.8), scene(2, 300)
    [got] = run(table_model(rule, 2, 300), boxes, scores, stock=True)
    close(got, [[[[n, *row] for n in (0, 1) for row in greedy(boxes[n], scores[n], rule)]]])


def test_past_the_cap_on_candidates_rows_are_missing_but_never_wrong():
    """1,024 copies of one box hide a lesser one; 1,023 do not."""
    rule = Suppression(0.5, score_threshold=0.1)
    for copies, found in (1023, 2), (1024, 1):
        boxes = np.float32([[[0, 0, 1, 1]] * copies + [[2, 2, 3, 3]]])
        scores = np.zeros((1, copies + 1, 5), np.float32)
        scores[0, :, 3] = np.linspace(0.9, 0.2, copies + 1)
        [got] = run(table_model(rule, 1, copies + 1, rows=3), boxes, scores, stock=True)
        want = [[0, 3, 0.9, 0, 0, 1, 1], [0, 3, 0.2, 2, 2, 3, 3]][:found]
        close(got[0, 0], want + [[0] + [-1] * 6] * (3 - found))


@pytest.mark.parametrize(
    "files",
    [YOLO, SSD, [cfg("[yolo] classes=3 nms_kind=greedynms", shape=(8, 4, 4))]],
    ids=["yolo", "ssd", "greedynms"],
)
def test_a_fixed_table_computes_no_size(files):
    model = ortops.convert(*files, target="standard", max_detections=5)
    assert shape_of(model.graph.output[0]) == [1, 1, 5, 7]
    kinds = {node.op_type for node in model.graph.node}
    assert not kinds & {"NonZero", "Loop", "NonMaxSuppression", "Shape"}
    constants = {tensor.name for tensor in model.graph.initializer}
    assert all(node.input[1] in constants for node in model.graph.node if node.op_type == "TopK")


@pytest.mark.parametrize("rows", [0, 1001, 2.5, True])
def test_a_number_of_rows_is_checked(rows):
    with pytest.raises(ortops.ConversionError, match="max_detections must be"):
        ortops.convert(*YOLO, max_detections=rows)


def test_suppression_stays_lean():
    assert len(ortops.convert(*SSD, target="standard").graph.node) < 90
