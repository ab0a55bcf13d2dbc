"""Find the inference net inside a training file: phases, data layers and losses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ortops.converter.frontends.caffe.messages import BlobShape, CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks, text
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.core.options import Shape

Phase = Enum("Phase", "TRAIN TEST", start=0)
_SCORING = re.compile(r"(Loss|Accuracy|Evaluate)(?![a-z])|^(?i:hdf5_?output)$|^Yolov3$")


@dataclass(frozen=True)
class State:
    phase: Phase = Phase.TEST
    level: int = 0
    stage: Sequence[str] = ()


@dataclass(frozen=True)
class StateRule:
    phase: Phase | None = None
    min_level: int = -(2**31)
    max_level: int = 2**31
    stage: Sequence[str] = ()
    not_stage: Sequence[str] = ()

    def holds(self, stages: set[str]) -> bool:
        """Whether the rule holds in phase TEST, at level 0."""
        staged = stages.issuperset(self.stage) and stages.isdisjoint(self.not_stage)
        return staged and self.phase in (None, Phase.TEST) and self.min_level <= 0 <= self.max_level


def in_test_phase(
    include: Sequence[StateRule], exclude: Sequence[StateRule], stages: set[str]
) -> bool:
    if include:
        return any(rule.holds(stages) for rule in include)
    return not any(rule.holds(stages) for rule in exclude)


def feeds_data(record: Record, bottoms: Sequence[str]) -> bool:
    if caffe_layer.any_rule(record.type) or bottoms:
        return False
    return "data" in record.type.lower() or record.type.startswith("Python:")


def scores_training(record: Record, bottoms: Sequence[str]) -> bool:
    if rule := caffe_layer.any_rule(record.type):
        return rule.role == "loss"
    weighted = "loss_weight" in record.fields and len(bottoms) > 1
    return weighted or bool(_SCORING.search(record.type))


def data_settings(record: Record) -> dict[str, Any]:
    """Gather a data layer's fields from its blocks, whose names vary with the layer."""
    binder = CaffeBinder(record)
    own = [block for key in record.fields for block in blocks(record.fields, key)]
    own += [inner for block in own for inner in blocks(block, "resize_param")]
    wanted: dict[str, Any] = dict.fromkeys(["channels", "crop_size", "height", "width"], int)
    wanted |= dict.fromkeys(
        ["crop_h", "crop_w", "crop_height", "crop_width", "new_height", "new_width"], int
    )
    wanted |= {"force_gray": bool, "is_color": bool, "resize_mode": str}
    return {
        key: binder.read(key, kind, block[key])
        for block in own
        for key, kind in wanted.items()
        if text(block, key)
    }


def dummy_shapes(record: Record) -> list[Shape]:
    """Return the shapes that a DummyData layer declares, in either of its notations."""
    binder = CaffeBinder(record)
    own = next(iter(blocks(record.fields, "dummy_data_param")), {})
    if "shape" in own:
        return [shape.dim for shape in binder.read("shape", list[BlobShape], own["shape"])]
    keys = ("num", "channels", "height", "width")
    return list(zip(*(binder.read(key, list[int], own.get(key, [])) for key in keys), strict=False))


def data_shape(settings: dict[str, Any], stored_channels: int | None) -> Shape:
    """Return the shape of one picture from a data layer, with symbols for what it leaves open."""

    def first(*keys: str) -> int | None:
        return next((settings[key] for key in keys if settings.get(key)), None)

    stored = [("new_height", "height"), ("new_width", "width")]
    if settings.get("resize_mode") in ("FIT_SMALL_SIZE", "2"):  # each picture keeps its aspect
        stored = [("", ""), ("", "")]
    grey = settings.get("force_gray") or not settings.get("is_color", True)
    return [
        1,
        first("channels") or stored_channels or (1 if grey else 3),
        first("crop_size", "crop_h", "crop_height", *stored[0]) or "H",
        first("crop_size", "crop_w", "crop_width", *stored[1]) or "W",
    ]
