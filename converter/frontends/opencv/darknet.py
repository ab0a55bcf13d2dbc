"""How OpenCV sees a Darknet net: a section is up to three layers, such as conv, bn and leaky."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.registry import Rule
from ortops.converter.frontends.darknet.cfg import DarknetBinder
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS
from ortops.converter.frontends.opencv.view import Node, OpenCvView
from ortops.converter.graph import Array, Tensor
from ortops.converter.graph.shapes import reshape

# A section's name and type in OpenCV. One that OpenCV never knew keeps its own.
_SECTIONS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("fullyConnected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "softmax": ("softmax", "Softmax"),
    "reorg": ("reorg", "Reorg"),
    "upsample": ("upsample", "Resize"),
    "shortcut": ("shortcut", "Eltwise"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "dropout": ("identity", "Identity"),
    "cost": ("identity", "Identity"),
    "crop": ("crop", "Slice"),
    "route": ("identity", "Identity"),
}
_ACTIVATION_TYPES = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}
# The sections that end in an activation, and their default for it.
_ACTIVATED = {
    **dict.fromkeys(["convolutional", "connected"], "logistic"),
    **dict.fromkeys(["shortcut", "sam", "scale_channels"], "linear"),
}


class DarknetView(OpenCvView):
    def build(self) -> None:
        for index, record in enumerate(self.definition.layers):
            if record.type == "softmax":
                self.definition.overrides[record] = _keeping_shape(
                    self.definition.registry[record.type]
                )
            if self.definition.role(record) == "head":
                self._add_head(record, index)
            elif record.type in _ACTIVATED and not _value(record, "antialiasing", 0):
                self._add_stages(record, index)
            else:
                prefix, kind = _identify(record)
                self._add(f"{prefix}_{index}", kind, record, record.inputs, record.outputs[0])

    def _add(self, name: str, kind: str, record: Record, inputs: list[Blob], output: Blob) -> Node:
        self.nodes.append(node := Node(name, kind, record, inputs, [output]))
        node.blob_count = len(_slots(node))
        return node

    def _add_head(self, record: Record, index: int) -> None:
        if record.type in ("yolo", "region"):
            permute = self._add(
                f"permute_{index}", "Permute", record, record.inputs, *record.inputs
            )
            permute.layout = ["nhwc"]
        if record.type == "region":
            name, rows = "detection_out", ["yolo", _value(record, "thresh", 0.001), 0.4]
        else:
            overlap = _value(record, "nms_threshold", 0.0)
            record.fields.pop("nms_threshold", None)  # a key of OpenCV's own
            name, rows = record.name, ["yolo", _value(record, "thresh", 0.2), overlap]
        self._add(name, "Region", record, record.inputs, record.outputs[0]).layout = rows

    def _add_stages(self, record: Record, index: int) -> None:
        activation = _value(record, "activation", _ACTIVATED[record.type])
        prefix, kind = _identify(record)
        layers = {f"{prefix}_{index}": kind}
        if normalized := _value(record, "batch_normalize", False):
            layers[f"bn_{index}"] = "BatchNorm"
        if activation != "linear":  # OpenCV has counted on by the time it names this one
            kind = _ACTIVATION_TYPES.get(activation, activation.capitalize())
            layers[f"{activation}_{index + 1}"] = kind
        record.outputs[:0] = [Blob(name, record) for name in list(layers)[:-1]]
        self.definition.overrides[record] = _staged(
            self.definition.registry[record.type], normalized, activation
        )
        inputs = record.inputs
        for (name, kind), blob in zip(layers.items(), record.outputs, strict=True):
            self._add(name, kind, record, inputs, blob)
            inputs = [blob]

    def blobs(self, node: Node) -> list[Array]:
        if node.type == "Region":
            return _anchors(node.record)
        name = node.record.name
        section = _slots(node) and (self.supplied.get(name) or self._stored.get(name))
        return [np.atleast_2d(section[slot]) for slot in _slots(node)] if section else []

    def set_blobs(self, node: Node, blobs: list[Array]) -> None:
        name = node.record.name
        if node.blob_count is None:  # the program has added it
            self.supplied[name] = blobs
        elif blobs and name in self._stored:  # or else the conversion says why it has none
            section = self.supplied.setdefault(name, list(self._stored[name]))
            for slot, blob in zip(_slots(node), blobs, strict=True):
                section[slot] = blob

    @functools.cached_property
    def _stored(self) -> dict[str, list[Array]]:
        """The file has no shapes, so only a lowering can tell where a section's values lie."""
        return self.report({}, weighted=True).blobs


def _anchors(record: Record) -> list[Array]:
    def listed(key: str, kind: Any) -> Any:
        return key in record.fields and DarknetBinder(record).read(key, kind, record.fields[key])

    try:
        pairs = np.array(listed("anchors", list[float]), np.float32).reshape(-1, 2)
        return [pairs[listed("mask", list[int]) or slice(None)].reshape(1, -1)]
    except (ValueError, IndexError):  # it has none, or the conversion reports a bad value
        return []


def _value(record: Record, key: str, default: Any) -> Any:
    try:
        return DarknetBinder(record).read(key, type(default), record.fields[key])
    except (KeyError, ValueError):  # the conversion reports a bad value, with its line
        return default


def _identify(record: Record) -> tuple[str, str]:
    if record.type == "route" and len(record.inputs) > 1:
        return "concat", "Concat"
    if record.type == "route" and _value(record, "groups", 1) > 1:
        return "slice", "Slice"
    return _SECTIONS.get(record.type, (record.type, record.type))


def _slots(node: Node) -> list[int]:
    """Where a layer's blobs lie among those of its section, which come in the file's order."""
    convolution = node.record.type == "convolutional"
    if node.type == "BatchNorm":  # mean, variance, scale, bias
        return [2, 3, 1, 0] if convolution else [3, 4, 2, 0]
    if node.type not in ("Convolution", "InnerProduct"):
        return []
    return [4 if convolution else 1] if _value(node.record, "batch_normalize", False) else [1, 0]


def _keeping_shape(rule: Rule) -> Rule:
    """Darknet's softmax is flat, and OpenCV's has the shape of its input."""

    @functools.wraps(rule.function)
    def lower(*arguments: Any, **fields: Any) -> Tensor:
        return reshape(rule.function(*arguments, **fields), arguments[-1].dims)

    return replace(rule, function=lower)


def _staged(rule: Rule, normalized: bool, activation: str) -> Rule:
    """Make a section also give its values before the batch norm and before the activation."""

    @functools.wraps(rule.function)
    def lower(*arguments: Any, **fields: Any) -> list[Tensor]:
        stages = [rule.function(*arguments, **fields | {"activation": "linear"})]
        if normalized:
            raw = stages[0]
            while raw.producer().op_type not in ("Conv", "Gemm"):
                raw = raw.producer().inputs[0]
            stages.insert(0, raw)
        if activation != "linear":
            stages.append(ACTIVATIONS[activation](stages[-1]))
        return stages

    return replace(rule, function=lower)
