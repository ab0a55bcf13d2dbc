"""From a picture to labelled results, with the steps that a converted file does not hold yet."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ortops.converter import Array, Conversion, Nms, Options, finish
from ortops.core.metadata import Metadata
from ortops.core.pictures import Pixels
from ortops.kernels import Backend
from ortops.session import InferenceSession, internal_options


class Predictor:
    def __init__(
        self,
        conversion: Conversion,
        options: Options,
        *,
        folder: str | os.PathLike[str] = ".",
        backend: Backend = "auto",
    ) -> None:
        """`folder` holds the model's external data, if it has any."""
        built_in, wanted = conversion.options.get("nms") or {}, options.nms or Nms()
        self.threshold, iou = wanted.over(**built_in)
        if not conversion.decoding.heads and (
            self.threshold < built_in.get("score_threshold", 0)
            or wanted.iou_threshold not in (None, built_in.get("iou_threshold"))
        ):
            raise ValueError("this model holds its own suppression, whose thresholds are fixed")
        nms = Nms(self.threshold, iou) if conversion.decoding.heads else None
        proto = finish(conversion, replace(options, nms=nms))
        self.metadata = Metadata.of(proto)
        self.labels = self.metadata.labels or []
        self.session = InferenceSession(proto, internal_options(folder=folder), backend=backend)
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
