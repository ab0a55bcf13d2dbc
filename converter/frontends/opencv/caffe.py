"""How OpenCV sees a Caffe net."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.frontends.opencv.registered import RegisteredLayer
from ortops.converter.frontends.opencv.view import Node, OpenCvView
from ortops.converter.graph import Array
from ortops.core.options import Shape

# No field tells OpenCV's meaning of these from that of other forks.
_OWN_MEANINGS = ("DataAugmentation", "Proposal", "Resample")


class CaffeView(OpenCvView):
    definition: CaffeDefinition

    def build(self) -> None:
        self._registered: set[Record] = set()
        places = {record: index + 0.5 for index, record in enumerate(self.definition.layers)}
        places |= self.definition.silences
        repeats: Counter[str] = Counter()
        for record in sorted(places, key=places.__getitem__):
            name = f"{record.name}_{repeats[record.name]}" if repeats[record.name] else record.name
            repeats[record.name] += 1
            self.nodes += _nodes(record, name)
            self._prefer_opencvs_rule(record)

    def _prefer_opencvs_rule(self, record: Record) -> None:
        rules = caffe_layer.meanings(record.type).values()
        if record.type in _OWN_MEANINGS and not any(rule.is_plugin for rule in rules):
            self.definition.overrides[record] = caffe_layer.forks["opencv"][record.type]

    def blobs(self, node: Node) -> list[Array]:
        if node.record.name in self.supplied:
            return self.supplied[node.record.name]
        blobs = [blob.values() for blob in self.definition.stored.get(node.record.name, [])]
        if node.type == "InnerProduct":
            return [blob.reshape(-1, blob.shape[-1]) for blob in blobs]
        return [blob if blob.ndim > 1 else blob.reshape(-1, 1) for blob in blobs]

    def set_blobs(self, node: Node, blobs: list[Array]) -> None:
        # OpenCV replaces the whole list, so a stored bias does not outlive new weights.
        self.definition.stored.pop(node.record.name, None)
        self.supplied[node.record.name] = blobs

    def use_classes(self, classes: Mapping[str, Any], shapes: Mapping[str, Shape]) -> None:
        for node in self.nodes:
            if node.type in classes and node.record not in self._registered:
                self._registered.add(node.record)
                layer = RegisteredLayer(classes[node.type], node.record, self.blobs(node))
                self.definition.overrides[node.record] = layer.rule
                node.record.fields = {}  # they are the class's to judge
            if node.type in classes:
                self.supplied.pop(node.record.name, None)
        if classes:  # a class takes only numbers, so show it these before any symbols
            self.report(shapes, weighted=False)


def _nodes(record: Record, name: str) -> list[Node]:
    kind = record.type.partition(":")[0]
    if kind == "Convolution" and len(record.inputs) == len(record.outputs):
        pairs = zip(record.inputs, record.outputs, strict=True)  # named after their tops
        return [Node(top.name, kind, record, [bottom], [top]) for bottom, top in pairs]
    kind = "Convolution" if kind == "ConvolutionDepthwise" else kind
    outputs = record.inputs if kind == "Silence" else record.outputs
    node = Node(name, kind, record, record.inputs, outputs)
    if kind == "DetectionOutput":
        node.layout = [
            "detections",
            _count(record, "keep_top_k"),
            _count(record, "group_by_classes"),
        ]
    return [node]


def _count(record: Record, key: str) -> int:
    with contextlib.suppress(ValueError):  # the conversion reports a bad value, with its line
        [text] = record.values(key)
        return int(text)
    return 0
