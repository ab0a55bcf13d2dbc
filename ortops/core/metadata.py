"""What a converted file says about itself: one JSON value for each `ortops.*` metadata key."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import numpy.typing as npt

from ortops.errors import ConversionError


@dataclass(frozen=True)
class Decoding:
    """How a model's outputs are to be read."""

    task: Literal["detection", "classification", "other"] = "other"
    heads: Sequence[str] = field(default_factory=list)  # outputs that hold YOLO boxes before NMS
    detections: Sequence[str] = field(default_factory=list)  # outputs in DetectionOutput's layout
    classes: int | None = None  # a background class counts
    background: int | None = None
    distance_power: float | None = None  # from the cfg's nms_kind
    layout: Literal[None, "raw", "boxes", "deepstream", "ultralytics"] = None
    replaced: Sequence[str] = field(default_factory=list)  # the outputs that a layout stands for
    boxes: str | None = None  # the tensor, an output or not, of corners before suppression
    scores: str | None = None
    suppression: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Suppression`
    maps: Sequence[Mapping[str, Any]] = field(default_factory=list)  # each head, with its settings
    decoder: str | None = None  # from raw maps to boxes and scores: an ONNX model, in Base64
    coordinates: int | None = None  # before a row's objectness, where that is not just a box
    parents: Sequence[int] = field(default_factory=list)  # of each class in a tree; -1 for a root
    states: Mapping[str, str] = field(default_factory=dict)  # inputs, each with its next value


@dataclass(frozen=True)
class Metadata(Decoding):
    framework: str | None = None
    dialects: Mapping[str, str] = field(default_factory=dict)  # each with the reason for its choice
    labels: Sequence[str] | None = None
    preprocess: Mapping[str, Any] = field(default_factory=dict)
    sources: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    # For a lower precision: how far each output moved from its float32 value.
    drift: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, properties: Mapping[str, str]) -> Self:
        """Read a session's `custom_metadata_map`, or an onnx-ir model's `metadata_props`."""
        keys = {f"ortops.{item.name}": item.name for item in dataclasses.fields(cls)}
        try:
            return cls(**{keys[k]: json.loads(properties[k]) for k in keys.keys() & properties})
        except json.JSONDecodeError as error:
            raise ConversionError(f"the file's ortops metadata is damaged: {error}") from error

    @classmethod
    def of(cls, model: Any) -> Self:
        """Read an `onnx.ModelProto`."""
        return cls.read({entry.key: entry.value for entry in model.metadata_props})

    @property
    def decoding(self) -> Decoding:
        return Decoding(**{f.name: getattr(self, f.name) for f in dataclasses.fields(Decoding)})

    def class_scores(self, scores: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
        """Return what a classifier is ranked by. In a class tree it gives shares of the parent."""
        if len(self.parents) != scores.shape[-1]:
            return scores
        scores, above = scores.copy(), np.array(self.parents)
        while (inner := above >= 0).any():  # each round doubles the length of the paths
            scores[..., inner] *= scores[..., above[inner]]
            above[inner] = above[above[inner]]
        if "pjreddie" in self.dialects:  # its classifier ranks the leaves alone
            scores[..., [parent for parent in self.parents if parent >= 0]] = 0
        return scores

    def properties(self) -> dict[str, str]:
        return {
            f"ortops.{key}": json.dumps(value)
            for key, value in vars(self).items()
            if value not in (None, [], {})
        }
