"""Outputs in OpenCV's layouts."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ortops.ops.op import Array
from ortops.running.cache import Key
from ortops.running.devices import Device
from ortops.running.sessions import find_session, store_session
from ortops.session import InferenceSession, internal_options

_SUPPRESSION = """
    <ir_version: 8, opset_import: ["": 18]>
    suppress (float[N, B, 4] boxes, float[N, C, B] scores, int64[1] most,
              float[1] overlap, float[1] threshold) => (int64[K, 3] kept) {
        kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap, threshold)
    }"""


def present(layout: Sequence[Any], output: Array, batch: int) -> Array:
    """Bring an output into its layer's layout. This may work in place."""
    match layout:
        case ["detections", per_image, by_class]:
            return _padded_detections(output, batch * per_image, by_class)
        case ["yolo", threshold, overlap]:
            return _thresholded(output, threshold, overlap)[0 if batch == 1 else slice(None)]
        case ["nhwc"]:
            return output.transpose(0, 2, 3, 1).copy()
    return output if output.ndim > 1 else output.reshape(-1, 1)


def unsuppressed(layout: Sequence[Any]) -> Sequence[Any]:
    return [*layout[:2], 0] if layout and layout[0] == "yolo" else layout


def presented_shape(layout: Sequence[Any], shape: Sequence[int | None], batch: int) -> list[int]:
    sizes = [size or 1 for size in shape]
    match layout:
        case ["detections", per_image, _]:
            return [1, 1, max(batch * per_image, 1), sizes[3]]
        case ["yolo", *_]:
            return sizes[batch == 1 :]
        case ["nhwc"]:
            return [sizes[0], *sizes[2:], sizes[1]]
    return sizes


def _padded_detections(output: Array, count: int, by_class: bool) -> Array:
    """Order each image's rows by falling score, unless by class, and fill up with zeros."""
    rows = output[0, 0]
    rows = rows[rows[:, 1] >= 0]  # Caffe marks a picture without detections by a row of -1
    table = np.zeros((1, 1, max(count, len(rows), 1), rows.shape[1]), np.float32)
    table[0, 0, : len(rows)] = rows if by_class else rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return table


def _thresholded(output: Array, threshold: float, overlap: float) -> Array:
    """Zero the class scores up to `threshold` and, given an `overlap`, of suppressed boxes."""
    kept = output > threshold
    if overlap:
        feed = {
            "boxes": output[..., :4],
            "scores": output[..., 5:].transpose(0, 2, 1),
            "most": np.array(output.shape[1:2], np.int64),
            "overlap": np.array([overlap], np.float32),
            "threshold": np.array([threshold], np.float32),
        }
        image, label, box = _suppression().run(None, feed)[0].T
        kept[:] = False
        kept[image, box, 5 + label] = True
    kept[..., :5] = True
    output *= kept
    return output


@cache
def _suppression() -> InferenceSession:
    how = Key([], _SUPPRESSION), Device(), lambda: internal_options(threads=1)
    if found := find_session(*how):
        return found[0]
    import onnx.parser

    return store_session(how[0], onnx.parser.parse_model(_SUPPRESSION), *how[1:])
