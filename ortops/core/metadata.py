"""What a converted file says about itself: one JSON value for each `ortops.*` metadata key."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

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

    def properties(self) -> dict[str, str]:
        return {
            f"ortops.{key}": json.dumps(value)
            for key, value in vars(self).items()
            if value not in (None, [], {})
        }
