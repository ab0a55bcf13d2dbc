"""OpenCV's layers, tied to the converter's records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.lowering import lower_layers
from ortops.converter.frontends.common.records import Blob, Entry, Fields, Record
from ortops.converter.frontends.common.registry import Rule, caffe_layer
from ortops.converter.frontends.common.weights import Weights
from ortops.converter.frontends.opencv.flops import count_flops
from ortops.converter.graph import Array, Tensor
from ortops.core.layer_table import AddedLayer, LayerMeasures, LayerRow, LayerTable
from ortops.core.options import Keywords, Options, Shape
from ortops.errors import ConversionError

# OpenCV's names for Caffe's types, where they differ.
_CAFFE_TYPES = {"Identity": "Split", "ChannelsPReLU": "PReLU"}


@dataclass(eq=False)
class Node:
    """One layer in OpenCV's eyes. A record of the converter can stand for several."""

    name: str
    type: str
    record: Record
    inputs: Sequence[Blob]
    outputs: Sequence[Blob]
    layout: list[Any] = field(default_factory=list)
    blob_count: int | None = None


class OpenCvView(ABC):
    """Owns a definition that has been read, and alters it to suit."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.nodes: list[Node] = []
        self.supplied: dict[str, list[Array]] = {}  # weights that the program has set
        self.build()
        # A name that is rewritten in place would select only its last value.
        for index, record in enumerate(definition.layers):
            for position, blob in enumerate(record.outputs):
                blob.name += f"#{index}.{position}"

    @abstractmethod
    def build(self) -> None:
        """Fill `nodes`."""

    @abstractmethod
    def blobs(self, node: Node) -> list[Array]:
        """Return a layer's weights in OpenCV's order and shapes."""

    @abstractmethod
    def set_blobs(self, node: Node, blobs: list[Array]) -> None:
        """Replace a layer's weights."""

    def use_classes(self, classes: Mapping[str, Any], shapes: Mapping[str, Shape]) -> None:  # noqa: B027
        """Hand layers over to the classes registered for their types, at these input shapes."""

    def options(self, shapes: Mapping[str, Shape], outputs: Sequence[str]) -> Keywords:
        """Naming the base settles what forks leave in doubt, and OpenCV follows the base."""
        dialect = self.definition.registry.name
        return Keywords(input_shapes=shapes, outputs=outputs, blobs=self.supplied, dialect=dialect)

    def table(self) -> LayerTable:
        pins = {blob: (0, port) for port, blob in enumerate(self.definition.inputs)}
        rows = []
        for number, node in enumerate(self.nodes, 1):
            inputs = [pins[blob] for blob in node.inputs if blob in pins]
            names = [blob.name for blob in node.outputs]
            origin = node.record.name
            rows.append(
                LayerRow(node.name, node.type, origin, inputs, names, node.layout, node.blob_count)
            )
            for port, blob in enumerate(node.outputs):
                pins.setdefault(blob, (number, port))
            if node.layout == ["nhwc"]:  # the head that follows reads it in the place of its input
                pins[node.outputs[0]] = number, 0
        read = {blob for node in self.nodes for blob in node.inputs}
        ends = [n.name for n in self.nodes if n.type == "Silence" or read.isdisjoint(n.outputs)]
        declared = {name: list(shape) for name, shape in self.definition.declared.items()}
        inputs_names = [blob.name for blob in self.definition.inputs]
        pooled = any(map(_pools_to_fixed_size, self.definition.layers))
        tied = not pooled and any(node.type == "InnerProduct" for node in self.nodes)
        return LayerTable(self.definition.framework, inputs_names, declared, rows, ends, tied)

    def add_layer(self, layer: AddedLayer) -> None:
        """Append a layer of one of Caffe's types, to a net of either framework."""
        from ortops.converter.frontends.caffe.definition import CaffeDefinition
        from ortops.converter.frontends.caffe.syntax import own_blocks

        record = Record(layer.type, layer.name, "addLayer", 1, {})
        blobs = [*self.definition.inputs, *(blob for node in self.nodes for blob in node.outputs)]
        record.inputs = [blob for blob in blobs if blob.name == layer.source][:1]
        record.outputs = [Blob(layer.output, record)]
        if rule := caffe_layer.any_rule(_CAFFE_TYPES.get(layer.type, layer.type)):
            block = {own_blocks(rule)[0]: [Entry(_as_fields(layer.params), 1)]}
            binding = CaffeDefinition(self.definition.file).bind(
                replace(record, fields=block), rule
            )
            record.problems = binding.problems + binding.warnings

            def lower(layer: LayerContext, *inputs: Tensor) -> Any:
                return rule.function(*[layer][: rule.takes_layer], *inputs, **binding.arguments)

            self.definition.overrides[record] = Rule((layer.type,), lower)
        self.definition.layers.append(record)
        self.nodes.append(Node(layer.name, layer.type, record, record.inputs, record.outputs))

    def report(self, shapes: Mapping[str, Shape], *, weighted: bool) -> Conversion:
        """Lower every layer that can be, for the shapes and weights that this reveals."""
        outputs = [blob.name for node in self.nodes for blob in node.outputs]
        options = Options.of(**self.options(shapes, outputs))
        weights = self.definition.weights(options) if weighted else Weights()
        return lower_layers(self.definition, options, weights, keep_going=True)

    def measure(self, shapes: Mapping[str, Shape]) -> list[LayerMeasures]:
        report = self.report(shapes, weighted=self.definition.weights_file is not None)
        if report.problems:
            raise ConversionError(*report.problems)
        known = report.input_shapes | report.output_shapes

        def sizes(blobs: Sequence[Blob]) -> list[list[int | None]]:
            return [[n if isinstance(n, int) else None for n in known[b.name] or ()] for b in blobs]

        measures = []
        for node in self.nodes:
            blobs = report.blobs.get(node.record.name, []) if node.type.endswith("volution") else []
            weights = next((blob.shape for blob in blobs if blob.ndim > 2), ())
            flops = count_flops(
                node.type, node.record, sizes(node.inputs), sizes(node.outputs), weights
            )
            stored = sum(blob.nbytes for blob in self.blobs(node))
            measures.append(LayerMeasures(sizes(node.outputs), flops, stored))
        return measures


def _pools_to_fixed_size(record: Record) -> bool:
    whole = record.values("global_pooling") == ["true"]
    return whole or record.type.lower() in ("avgpool", "spp") or "roi" in record.type.lower()


def _as_fields(params: Mapping[str, Any]) -> Fields:
    def text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    lists = {key: v if isinstance(v, list | tuple) else [v] for key, v in params.items()}
    return {key: [Entry(text(value), 1) for value in values] for key, values in lists.items()}
