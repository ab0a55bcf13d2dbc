"""How OpenCV sees a Caffe net."""

from collections import Counter
from functools import partial

from ortops.converter import Array
from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.messages import CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks
from ortops.converter.frontends.common.records import Record
from ortops.dnn import custom
from ortops.dnn.detections import padded_rows
from ortops.dnn.graph import Graph, Node


class CaffeGraph(Graph):
    net: CaffeDefinition

    def build(self) -> None:
        places = {record: index + 0.5 for index, record in enumerate(self.net.layers)}
        places |= self.net.silences
        repeats: Counter[str] = Counter()
        for record in sorted(places, key=places.__getitem__):
            name = f"{record.name}_{repeats[record.name]}" if repeats[record.name] else record.name
            repeats[record.name] += 1
            self.nodes += _nodes(record, name)

    def blobs(self, node: Node) -> list[Array]:
        if node.record.name in self.supplied:
            return self.supplied[node.record.name]
        blobs = [blob.values() for blob in self.net.stored.get(node.record.name, [])]
        if node.type == "InnerProduct":
            return [blob.reshape(-1, blob.shape[-1]) for blob in blobs]
        return [blob if blob.ndim > 1 else blob.reshape(-1, 1) for blob in blobs]

    def set_blobs(self, node: Node, blobs: list[Array]) -> None:
        # OpenCV replaces the whole list, so a stored bias does not outlive new weights.
        self.net.stored.pop(node.record.name, None)
        self.supplied[node.record.name] = blobs

    def prepare(self) -> None:
        """Programs register their layers before or after they read the net."""
        for node in self.nodes:
            if node.type in custom.classes and node.record not in self.net.overrides:
                layer = custom.CustomLayer(node.type, node.record, self.blobs(node))
                self.net.overrides[node.record] = layer.rule
                node.record.fields = {}  # they are the class's to judge
                self.supplied.pop(node.record.name, None)


def _nodes(record: Record, name: str) -> list[Node]:
    kind = record.type.partition(":")[0]
    if kind == "Convolution" and len(record.inputs) == len(record.outputs):
        pairs = zip(record.inputs, record.outputs, strict=True)  # named after their tops
        return [Node(top.name, kind, record, [bottom], [top]) for bottom, top in pairs]
    kind = "Convolution" if kind == "ConvolutionDepthwise" else kind
    outputs = record.inputs if kind == "Silence" else record.outputs
    node = Node(name, kind, record, record.inputs, outputs)
    if kind == "DetectionOutput":
        node.present = partial(padded_rows, per_image=_keep_top_k(record))
    return [node]


def _keep_top_k(record: Record) -> int:
    try:
        [own] = blocks(record.fields, "detection_output_param")
        return int(CaffeBinder(record).read("keep_top_k", int, own["keep_top_k"]))
    except (KeyError, ValueError):  # the conversion reports a bad value, with its line
        return 0
