"""Detection layers against plain loops."""

import itertools

import numpy as np
import pytest
from nets import close, iou, noise, sigmoid, softmax

from ortops.testing import run_layer


def greedy(candidates, threshold, eta=1.0):
    """Keep each (score, box, ...) that no kept, better one overlaps."""
    kept = []
    for candidate in sorted(candidates, key=lambda item: -item[0]):
        if all(iou(candidate[1], other[1]) <= threshold for other in kept):
            kept.append(candidate)
            threshold *= eta if threshold > 0.5 else 1
    return kept


@pytest.mark.parametrize(
    ("top_k", "keep_top_k", "eta"), [(-1, -1, 1), (7, -1, 1), (20, 9, 1), (25, 12, 0.8)]
)
def test_detection_output(top_k, keep_top_k, eta):
    low = noise(40, 2, low=0, high=0.4)
    priors = np.stack([np.hstack([low, low + 0.5]), np.full((40, 4), 0.1)]).astype(np.float32)
    offsets, scores = noise(2, 40, 4, seed=1), noise(2, 40, 3, seed=2, low=0)
    want = []
    for image in range(2):
        boxes, found = priors[0] + offsets[image] * 0.1, []
        for label in (1, 2):
            ranked = sorted(zip(scores[image, :, label], boxes, strict=True), key=lambda c: -c[0])
            passing = [c for c in ranked if c[0] > 0.2][: top_k if top_k > 0 else None]
            found += [[image, label, score, *box] for score, box in greedy(passing, 0.7, eta)]
        best = sorted(found, key=lambda row: -row[2])[: keep_top_k if keep_top_k > 0 else None]
        want += [row for row in found if row in best]
    got = run_layer(
        "DetectionOutput",
        offsets.reshape(2, -1),
        scores.reshape(2, -1),
        priors.reshape(1, 2, -1),
        num_classes=3,
        confidence_threshold=0.2,
        keep_top_k=keep_top_k,
        nms_param={"nms_threshold": 0.7, "top_k": top_k, "eta": eta},
    )
    close(got, [[want]])


def test_nothing_detected_gives_a_placeholder_for_each_image():
    zeros, fields = np.zeros((2, 8)), {"num_classes": 4, "confidence_threshold": 0.5}
    got = run_layer("DetectionOutput", zeros, zeros, np.ones((1, 2, 8)), **fields)
    close(got, [[[[0, *[-1] * 6], [1, *[-1] * 6]]]])


def yolo_candidates(x, anchors, unit, classify):
    height, width = x.shape[2:]
    table = x[0].reshape(len(anchors), -1, height, width)
    for (index, anchor), row, column in itertools.product(
        enumerate(anchors), range(height), range(width)
    ):
        t = table[index, :, row, column]
        centre = (sigmoid(t[:2]) + np.array([column, row])) / [width, height]
        half = np.exp(t[2:4]) * anchor / [width * unit, height * unit] / 2
        for label, score in enumerate(classify(t[5:]) * sigmoid(t[4])):
            if score > 0.3:
                yield score, np.concatenate([centre - half, centre + half]), label + 1


def rows(candidates):
    return [[[[0, label, score, *box] for score, box, label in greedy(candidates, 0.45)]]]


def test_mobilenet_yolov2_suppresses_across_classes():
    x, anchors = noise(1, 16, 4, 4) * 2, [[1, 2], [3, 2]]
    fields = {"num_classes": 3, "num_box": 2, "confidence_threshold": 0.3}
    got = run_layer("YoloDetectionOutput", x, biases=np.ravel(anchors), **fields)
    close(got, rows(yolo_candidates(x, anchors, 1, softmax)))


def test_mobilenet_yolov3_joins_its_heads():
    coarse, fine = noise(1, 16, 2, 3) * 2, noise(1, 16, 4, 6, seed=1) * 2
    anchors = [[10, 14], [23, 27], [37, 58], [81, 82]]
    fields = {"num_classes": 3, "num_box": 2, "confidence_threshold": 0.3, "mask": [2, 3, 0, 1]}
    got = run_layer(
        "Yolov3DetectionOutput",
        coarse,
        fine,
        biases=np.ravel(anchors),
        anchors_scale=[32, 16],
        **fields,
    )
    want = [
        *yolo_candidates(coarse, anchors[2:], 32, sigmoid),
        *yolo_candidates(fine, anchors[:2], 16, sigmoid),
    ]
    close(got, rows(want))
