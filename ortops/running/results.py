"""What a model finds in one picture."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from PIL import Image

from ortops.core.pictures import draw_boxes
from ortops.running.pictures import Picture, to_pixels

Array: TypeAlias = npt.NDArray[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Ranking:
    scores: Array  # best first
    classes: Array
    names: Sequence[str] = field(repr=False)  # of all the model's classes
    picture: Picture = field(repr=False)  # a file is read again for drawing, and not held

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def labels(self) -> list[str]:
        known = len(self.names)
        return [self.names[i] if i < known else f"class {i}" for i in self.classes.tolist()]

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def _items(self) -> list[dict[str, Any]]:
        columns = zip(self.labels, self.classes.tolist(), self.scores.tolist(), strict=True)
        return [
            {"label": label, "class": index, "score": _number(round(score, 6))}
            for label, index, score in columns
        ]

    def _draw(self, picture: Picture | None, boxes: Array | None) -> Image.Image:
        pixels = to_pixels(self.picture if picture is None else picture)
        corners = [[0, 0, *pixels.shape[1::-1]]] if boxes is None else boxes.tolist()
        rows = zip(corners, self.labels, self.scores, self.classes.tolist(), strict=False)
        marks = [(box, f"{label} {score:.2f}", index) for box, label, score, index in rows]
        return draw_boxes(pixels, reversed(marks))  # the best on top


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(_Ranking):
    """A detector's result. `boxes` holds left, top, right and bottom, in the picture's pixels."""

    boxes: Array

    def to_dict(self) -> dict[str, Any]:
        boxes = self.boxes.astype(float).round(1).tolist()
        items = zip(self._items(), boxes, strict=True)
        return {"detections": [item | {"box": box} for item, box in items]}

    def draw(self, picture: Picture | None = None) -> Image.Image:
        """Return a copy of the picture, or of another, with the boxes on it."""
        return self._draw(picture, self.boxes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Classification(_Ranking):
    """A classifier's best classes. `all_scores` has every class's score, by index."""

    all_scores: Array = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"classes": self._items()}

    def draw(self, picture: Picture | None = None) -> Image.Image:
        """Return a copy of the picture, or of another, with the best class on it."""
        return self._draw(picture, None)


class Outputs(dict[str, Array]):
    """Any other net's arrays by name, as it gives them for a batch of one."""

    def to_dict(self, *, values: bool = True) -> dict[str, Any]:
        return {"outputs": [_describe(name, array, values) for name, array in self.items()]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def draw(self, picture: Picture | None = None) -> Image.Image:
        raise ValueError(NOTHING_TO_DRAW)


Result: TypeAlias = Detections | Classification | Outputs

NOTHING_TO_DRAW = "the model gives neither detections nor classes, so there is nothing to draw"


def _number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None


def _describe(name: str, array: Array, values: bool) -> dict[str, Any]:
    low, high = (_number(float(f(array))) if array.size else None for f in (np.min, np.max))
    summary = {"name": name, "shape": list(array.shape), "min": low, "max": high}
    if values:
        summary["values"] = np.where(np.isfinite(array), array, np.array(None)).tolist()
    return summary


def detection_rows(tables: Sequence[Array], threshold: float) -> Array:
    """From DetectionOutput's layout to the first picture's corners, score and class, best first."""
    rows = np.concatenate([table[0, 0, :, :7] for table in tables])
    found = (rows[:, 0] == 0) & (rows[:, 1] >= 0) & (rows[:, 2] > threshold)
    rows = rows[found & np.isfinite(rows).all(axis=1)]
    return np.take(rows[np.argsort(-rows[:, 2], kind="stable")], [3, 4, 5, 6, 2, 1], axis=1)


def best_classes(scores: Array, count: int | None) -> Array:
    """Rank without sorting all. A tie goes to the lower index, and NaN comes last."""
    costs = -scores
    if count is None or count >= len(scores):
        return costs.argsort(kind="stable")
    (close,) = (~(costs > np.partition(costs, count - 1)[count - 1])).nonzero()
    return np.asarray(close[costs[close].argsort(kind="stable")[:count]])
