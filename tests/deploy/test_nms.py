import numpy as np
import pytest
from nets import SSD, YOLO, cfg, close, iou, noise, run

import ortops
from ortops.converter import Nms

HEAD = "[yolo] classes=3 num=2 anchors=3,4,5,2"


def darknet_nms(heads, score, threshold, power):
    def overlap(a, b):
        distance = np.sum(((a[:2] + a[2:] - b[:2] - b[2:]) / 2) ** 2)
        diagonal = np.sum((np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])) ** 2)
        return iou(a, b) - (0 if power is None else (distance / diagonal) ** power)

    rows = []
    for image, table in enumerate(np.concatenate(heads, 1)):
        boxes = np.hstack([table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2])
        for label, scores in enumerate(table[:, 5:].T):
            kept = []
            for index in np.argsort(-scores, kind="stable"):
                if scores[index] > score and all(
                    overlap(boxes[index], k) <= threshold for k in kept
                ):
                    kept.append(boxes[index])
                    rows.append([image, label, scores[index], *boxes[index]])
    return [[rows]]


@pytest.mark.parametrize(
    ("keys", "power"),
    [("", None), ("nms_kind=greedynms", 0.6), ("nms_kind=diounms beta_nms=0.9", 0.9)],
)
@pytest.mark.parametrize("nms", [True, Nms(0.4, 0.2)])
def test_all_heads_and_any_batch(keys, power, nms):
    text = cfg(
        "[empty]", HEAD, "[route] layers=0 [local_avgpool] stride=2", HEAD, keys, shape=(16, 6, 6)
    )
    x, shapes = noise(3, 16, 6, 6) * 1.5, ["N", 16, "H", "W"]
    heads = run(ortops.convert(text, input_shapes=shapes), x)
    model = ortops.convert(text, input_shapes=shapes, nms=nms)
    assert [value.name for value in model.graph.output] == ["detections"]
    thresholds = (0.25, 0.45) if nms is True else (0.4, 0.2)
    close(run(model, x, stock=True)[0], darknet_nms(heads, *thresholds, power))


@pytest.mark.parametrize("keys", ["", "nms_kind=greedynms"])
def test_nothing_detected(keys):
    model = ortops.convert(cfg(HEAD, keys, shape=(16, 2, 2)), nms=True, input_shapes=[2, 16, 2, 2])
    got = run(model, np.full((2, 16, 2, 2), -9, np.float32))[0]
    close(got, [[[[0, *[-1] * 6], [1, *[-1] * 6]]]])


def test_it_needs_a_head():
    assert ortops.convert(*SSD, nms=True).graph == ortops.convert(*SSD).graph
    with pytest.raises(ortops.ConversionError, match="needs a detection head"):
        ortops.convert(*YOLO, nms=True, outputs=["conv_0"])
    with pytest.raises(ortops.ConversionError, match="between 0 and 1"):
        Nms(score_threshold=25)
