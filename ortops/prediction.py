"""From a picture to labelled results, with the steps that a converted file does not hold yet."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.passes.deploy.labels import Labels, read_labels
from ortops.converter.passes.deploy.nms import Nms, add_nms
from ortops.converter.passes.deploy.preprocess import Preprocess, add_preprocess
from ortops.core.metadata import Metadata
from ortops.core.pictures import Pixels
from ortops.kernels import Backend
from ortops.session import InferenceSession, internal_options


class Predictor:
    def __init__(
        self,
        proto: onnx.ModelProto,
        *,
        folder: str | os.PathLike[str] = ".",
        preprocess: Mapping[str, Any],
        thresholds: Mapping[str, float],
        labels: Labels | None = None,
        backend: Backend = "auto",
    ) -> None:
        """`folder` holds the model's external data, if it has any."""
        model = ir.from_proto(proto)
        self.metadata = metadata = Metadata.of(proto)
        if not metadata.preprocess.get("in_graph"):
            metadata.preprocess = Preprocess.of(preprocess).over(metadata.preprocess)
            add_preprocess(model, metadata)
        elif preprocess:
            raise ValueError("this file holds its preprocessing; convert it again to change that")
        built_in = metadata.options.get("nms") or {}
        nms = Nms(**{**built_in, **thresholds})
        if metadata.heads:
            add_nms(model, nms, metadata)
        elif nms.score_threshold < built_in.get("score_threshold", 0) or (
            "iou_threshold" in thresholds and nms.iou_threshold != built_in.get("iou_threshold")
        ):
            raise ValueError("this model holds its own suppression, whose thresholds are fixed")
        self.threshold = nms.score_threshold
        self.labels = (metadata.labels or []) if labels is None else read_labels(labels, metadata)
        options = internal_options(folder=folder)
        self.session = InferenceSession(ir.to_proto(model), options, backend=backend)
        self.input, *others = sorted(self.session.get_inputs(), key=lambda x: "uint8" not in x.type)
        if others:
            names = ", ".join(repr(other.name) for other in others)
            raise ValueError(f"besides a picture the model needs {names}; run it from Python")

    def __call__(self, pixels: Pixels, top: int = 5) -> dict[str, Any]:
        """Return "detections", "classes" or "outputs", whichever the model gives."""
        if self.metadata.preprocess["picture"] == "bgr":
            pixels = pixels[..., ::-1]
        batch = self.input.shape[0] if isinstance(self.input.shape[0], int) else 1
        names = [output.name for output in self.session.get_outputs()]
        arrays = self.session.run(names, {self.input.name: np.stack([pixels] * batch)})
        results = dict(zip(names, arrays, strict=True))
        if self.metadata.detections:
            rows = np.concatenate([results[name][0, 0] for name in self.metadata.detections])
            return {"detections": self._detections(rows, pixels.shape)}
        if self.metadata.task == "classification":
            scores = arrays[0][0].ravel()
            ranking = np.argsort(-scores, kind="stable")[:top]
            return {"classes": [self._named(index, scores[index]) for index in ranking]}
        return {"outputs": [_summary(name, array) for name, array in results.items()]}

    def _named(self, index: float, score: float) -> dict[str, Any]:
        label = self.labels[int(index)] if index < len(self.labels) else f"class {int(index)}"
        return {"label": label, "class": int(index), "score": round(float(score), 6)}

    def _detections(self, rows: Array, shape: tuple[int, ...]) -> list[dict[str, Any]]:
        rows = rows[(rows[:, 0] == 0) & (rows[:, 1] >= 0) & (rows[:, 2] > self.threshold)]
        rows = rows[np.isfinite(rows).all(axis=1)]
        to_pixels = np.tile([shape[1], shape[0]], 2)
        return [
            self._named(row[1], row[2]) | {"box": (row[3:] * to_pixels).round(1).tolist()}
            for row in rows[np.argsort(-rows[:, 2], kind="stable")]
        ]


def _summary(name: str, array: Array) -> dict[str, Any]:
    low, high = (float(array.min()), float(array.max())) if array.size else (None, None)
    return {"name": name, "shape": list(array.shape), "min": low, "max": high}
