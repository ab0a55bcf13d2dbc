"""Time decoding and suppression alone, on seeded maps in which few or many boxes pass.

python benchmarks/suppression.py [ROWS]     with ROWS, for max_detections
"""

import sys
import timeit

import numpy as np

import ortops

YOLO = "[net]\nwidth=26\nheight=26\nchannels=255\n[yolo]\nclasses=80\nnum=3\nanchors=1,1,2,3,4,3\n"
SSD = """
input: "cells" input_shape { dim: [1, 1, 26, 26] }
input: "offsets" input_shape { dim: [1, 8112] }
input: "scores" input_shape { dim: [1, 42588] }
layer { name: "priors" type: "PriorBox" bottom: "cells" bottom: "cells" top: "priors"
  prior_box_param { min_size: 3 aspect_ratio: 2 variance: [0.1, 0.1, 0.2, 0.2] } }
layer { name: "out" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors"
  top: "out" detection_output_param { num_classes: 21 code_type: CENTER_SIZE keep_top_k: 100
    confidence_threshold: 0.25 nms_param { nms_threshold: 0.45 top_k: 100 } } }
"""
NETS = {"YOLO": YOLO, "YOLO, greedynms": YOLO + "nms_kind=greedynms\n", "SSD": SSD}
OBJECTNESS = {"few": -4, "many": 0}


def inputs(objectness: float) -> dict[str, np.ndarray]:
    """2,028 boxes, for either net."""
    head = np.random.default_rng(0).normal(size=(3, 85, 26, 26)).astype(np.float32)
    head[:, 4] += objectness
    head[:, 2:4] *= 0.3
    rows = head.transpose(2, 3, 0, 1).reshape(-1, 85)
    scores = 1 / (1 + np.exp(-rows[:, 4:5])) / (1 + np.exp(-rows[:, 5:26]))
    ssd = {"offsets": rows[:, :4].reshape(1, -1), "scores": scores.reshape(1, -1)}
    return {"data": head.reshape(1, 255, 26, 26), "cells": head[:1, :1], **ssd}


def measure(definition: str, objectness: float, **options: int) -> str:
    model = ortops.convert(definition.encode(), target="standard", nms=True, **options)
    session, arrays = ortops.InferenceSession(model), inputs(objectness)
    feed = {x.name: arrays.get(x.name, arrays["data"]) for x in session.get_inputs()}
    [table] = session.run(None, feed)
    repeats = 50 if objectness else 3
    seconds = min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=repeats))
    found = (table[..., 1] >= 0).sum()
    return f"{len(model.graph.node):4} nodes {found:6} rows {seconds * 1e3:8.2f} ms"


if __name__ == "__main__":
    fixed = {"max_detections": int(sys.argv[1])} if sys.argv[1:] else {}
    for name, text in NETS.items():
        for load, level in OBJECTNESS.items():
            print(f"{name:16}{load:5}", measure(text, level, **fixed))
