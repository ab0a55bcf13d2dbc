"""Detector outputs in OpenCV's layouts."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import onnxruntime as ort

from ortops.converter import Array


def padded_rows(output: Array, batch: int, per_image: int) -> Array:
    """Order DetectionOutput's rows by image and falling score, and fill up with zeros."""
    rows = output[0, 0]
    if rows[0, 1] < 0:  # Caffe's mark for no detection at all
        rows = rows[:0]
    table = np.zeros((1, 1, max(batch * per_image, len(rows), 1), 7), np.float32)
    table[0, 0, : len(rows)] = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return table


@dataclass
class YoloRows:
    """Zeroes the class scores up to `threshold` and, given an `overlap`, of suppressed boxes."""

    threshold: float
    overlap: float

    def __call__(self, output: Array, batch: int) -> Array:
        kept = output > self.threshold
        if self.overlap:
            kept[:] = False
            image, label, box = self._survivors(output).T
            kept[image, box, 5 + label] = True
        kept[..., :5] = True
        output *= kept
        return output[0] if batch == 1 else output

    def _survivors(self, output: Array) -> Array:
        feed = {
            "boxes": output[..., :4],
            "scores": output[..., 5:].transpose(0, 2, 1),
            "most": np.array(output.shape[1:2], np.int64),
            "overlap": np.array([self.overlap], np.float32),
            "threshold": np.array([self.threshold], np.float32),
        }
        return np.asarray(_suppression().run(None, feed)[0])


@cache
def _suppression() -> ort.InferenceSession:
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        suppress (float[N, B, 4] boxes, float[N, C, B] scores, int64[1] most,
                  float[1] overlap, float[1] threshold) => (int64[K, 3] kept) {
            kept = NonMaxSuppression <center_point_box = 1> (
                boxes, scores, most, overlap, threshold)
        }""")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
