"""What a converted file says about itself: one JSON value for each `ortops.*` metadata key."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, Literal

import onnx

from ortops.errors import ConversionError


@dataclass
class Metadata:
    task: Literal["detection", "classification", "other"] = "other"
    framework: str | None = None
    heads: list[str] = field(default_factory=list)  # outputs that hold YOLO boxes before NMS
    detections: list[str] = field(default_factory=list)  # outputs in DetectionOutput's layout
    classes: int | None = None  # a background class counts
    background: int | None = None
    distance_power: float | None = None  # from the cfg's nms_kind
    labels: list[str] | None = None
    preprocess: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    # For a lower precision: how far each output moved from its float32 value.
    drift: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: onnx.ModelProto) -> "Metadata":
        properties = {entry.key: entry.value for entry in model.metadata_props}
        keys = {f"ortops.{item.name}": item.name for item in dataclasses.fields(cls)}
        try:
            return cls(
                **{keys[key]: json.loads(properties[key]) for key in keys.keys() & properties}
            )
        except json.JSONDecodeError as error:
            raise ConversionError(f"the file's ortops metadata is damaged: {error}") from error

    def properties(self) -> dict[str, str]:
        return {
            f"ortops.{key}": json.dumps(value)
            for key, value in vars(self).items()
            if value not in (None, [], {})
        }
