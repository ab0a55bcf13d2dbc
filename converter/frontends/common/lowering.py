"""Turn a definition into an ONNX graph, one registered function per layer."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ortops.converter.conversion import Conversion, LayerReport, count_flops, known_shape
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Binding, Definition
from ortops.converter.frontends.common.dialects import Chooser
from ortops.converter.frontends.common.inputs import ask_for_shape
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.weights import Weights
from ortops.converter.graph import Tensor, building, current, op
from ortops.converter.graph.checks import SizeChecks, checking
from ortops.converter.graph.models import new_input, new_model
from ortops.core.metadata import Decoding
from ortops.core.options import Options
from ortops.errors import ConversionError, suggestion

_MOST_PROBLEMS = 100


def lower_layers(
    definition: Definition, options: Options, weights: Weights, *, keep_going: bool = False
) -> Conversion:
    """Lower up to the first problem, or with `keep_going` all that the problems leave in reach."""
    lowering = Lowering(definition, options, weights).run(keep_going)
    # Weights of the wrong length are read as nonsense; then the length is the cause to name.
    if lowering.failed and (dry := weights.dry_run()):
        weightless = Lowering(definition, options, dry).run(keep_going)
        lowering = weightless if weightless.problems else lowering
    return lowering.result()


class Lowering:
    """One pass over the layers that the outputs need."""

    def __init__(self, definition: Definition, options: Options, weights: Weights) -> None:
        self.definition, self.options, self.weights = definition, options, weights
        self.outputs = definition.select(options.outputs)
        self.records = definition.needed(self.outputs.values())
        self.shapes = definition.input_shapes(options)
        self.tensors = {blob: new_input(blob.name, shape) for blob, shape in self.shapes.items()}
        self.model = new_model(definition.framework, list(self.tensors.values()), options.opset)
        self.chooser = Chooser(definition, options.dialect, weights)
        self.bindings: dict[Record, Binding] = {}
        self.layers: dict[Record, LayerContext] = {}
        self.problems: dict[Record | None, list[str]] = {}  # None: the weights file as a whole
        self.warnings = list(definition.warnings)
        self.decoding = Decoding()
        self.states: dict[str, Tensor] = {}  # the next value for each input that holds a state
        self.failed = False  # in a layer function
        self._last_versions = {b.name: b for record in definition.layers for b in record.outputs}

    def run(self, keep_going: bool = False) -> "Lowering":
        names = [record.name for record in self.definition.layers]
        for name in self.weights.supplied.keys() - names:
            hint = suggestion(name, names)
            raise ConversionError(f"blobs= names the layer {name!r}, which does not exist.{hint}")
        self._bind(keep_going)
        with building(self.model.graph, reserved=self.outputs) as builder, checking() as checks:
            for record in self.records:
                if self.problems and not keep_going:
                    break
                if record not in self.problems and all(b in self.tensors for b in record.inputs):
                    builder.scope = record.name or record.type
                    try:
                        self._lower(record, checks)
                    except Exception as error:  # a plugin's function may raise anything
                        text = str(error) if isinstance(error, ValueError) else repr(error)
                        self.problems[record], self.failed = [record.says(text)], True
                        builder.in_plugin = False
            for name, blob in self.outputs.items():
                if blob in self.tensors:
                    builder.scope = blob.producer.name if blob.producer else name
                    self.model.graph.outputs.append(y := op.Identity(self.tensors[blob]))
                    y.name = name
            for name, y in self.states.items():
                self.model.graph.outputs.append(y)
                y.name = name.removesuffix("_in") + "_out"
        if not self.problems and (mismatch := self.weights.mismatch(self.records)):
            self.problems[None] = [mismatch]
        return self

    def _bind(self, keep_going: bool) -> None:
        """Read every layer's fields first, so that all that is unsupported shows at once."""
        listed = 0
        for record in self.records:
            binding = self.bindings[record] = self.chooser.bind(record)
            self.warnings += binding.warnings
            if problems := record.problems + binding.problems:
                self.problems[record] = problems
            if (listed := listed + len(problems)) > _MOST_PROBLEMS and not keep_going:
                found = itertools.chain(*self.problems.values())
                raise ConversionError(*list(found)[:_MOST_PROBLEMS], "(more problems follow)")

    def _lower(self, record: Record, checks: SizeChecks) -> None:
        graph, layer = self.model.graph, LayerContext(record, self)
        rule, arguments = self.bindings[record].rule, self.bindings[record].arguments
        assert rule
        inputs = [self.tensors[blob] for blob in record.inputs]
        previous = graph[-1] if len(graph) else None
        current().in_plugin = rule.is_plugin
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            result = rule.function(*[layer][: rule.takes_layer], *inputs, **arguments)
        results = list(result) if isinstance(result, Sequence) else [result]
        current().in_plugin = False
        results[:1] = [checks.after_layer(y) if isinstance(y, Tensor) else y for y in results[:1]]
        if len(results) != layer.top_count:
            raise ConversionError(f"it gives {len(results)} outputs, not {layer.top_count}")
        self.weights.finish_layer(record, len(layer.blobs))
        layer.nodes += itertools.takewhile(lambda node: node is not previous, reversed(graph))
        for blob, value in zip(record.outputs, results, strict=True):
            tensor = value if isinstance(value, Tensor) else current().constant(value)
            if any(size is not None and size <= 0 for size in tensor.sizes):
                shapes = ", ".join(str(x.shape) for x in inputs)
                raise ConversionError(f"its input {shapes} is too small and leaves no output")
            if tensor.producer() in layer.nodes:
                # A name that is rewritten in place means its last value.
                last = self._last_versions[blob.name] is blob
                tensor.name = current().unique(blob.name if last else f"{record.name}/output")
            self.tensors[blob] = tensor
        self.layers[record] = layer

    @cached_property
    def at_declared_size(self) -> dict[Blob, Tensor]:
        """The tensors of the same net without weights, at the declared size for each symbol."""
        shapes = {}
        for blob, shape in self.shapes.items():
            declared = self.definition.declared.get(blob.name, ())
            if len(declared) != len(shape) or not all(isinstance(d, int) for d in declared):
                raise ConversionError(
                    "it needs a fixed size, and the definition declares none; "
                    + ask_for_shape(blob.name, shape)
                )
            pairs = zip(shape, declared, strict=True)
            shapes[blob.name] = [size if isinstance(size, int) else own for size, own in pairs]
        fixed = Lowering(self.definition, replace(self.options, input_shapes=shapes), Weights())
        if fixed.run().problems:
            raise ConversionError(*itertools.chain(*fixed.problems.values()))
        return fixed.tensors

    def result(self) -> Conversion:
        blobs = {record.name: layer.blobs for record, layer in self.layers.items() if layer.blobs}
        conversion = Conversion(
            self.model,
            self.decoding if self.problems else self._decoding(),
            self.definition.framework,
            self.chooser.reasons,
            [self._report(record) for record in self.records],
            blobs,
            [name for name, blob in self.outputs.items() if blob not in self.tensors],
            list(itertools.chain(*self.problems.values())),
            self.warnings,
            self.definition.picture_settings() | self.chooser.picture_settings,
            files=self.definition.files,
        )
        self.layers.clear()  # each refers to this lowering, which would keep the weights alive
        return conversion

    def _report(self, record: Record) -> LayerReport:
        shapes = [known_shape(self.tensors.get(blob)) for blob in record.outputs]
        if (layer := self.layers.get(record)) is None:
            return LayerReport(
                record.name, record.type, shapes, problems=self.problems.get(record, [])
            )
        parameters = sum(blob.size for blob in layer.blobs)
        return LayerReport(record.name, record.type, shapes, parameters, count_flops(layer.nodes))

    def _head(self, record: Record) -> dict[str, Any]:
        return {
            "layer": record.name or record.type,
            "type": record.type,
            "inputs": [self.tensors[blob].name for blob in record.inputs],
            "settings": self.bindings[record].settings,
        }

    def _decoding(self) -> Decoding:
        """Work out what the net is for, from the roles of the layers that give its outputs."""
        self.decoding = replace(
            self.decoding, states={x: str(y.name) for x, y in self.states.items()}
        )
        heads, tables, classes = [], [], self.decoding.classes
        in_pixels = (self.decoding.suppression or {}).get("inclusive")  # a table runs from 0 to 1
        for name, blob in self.outputs.items():
            rule = self.bindings[blob.producer].rule if blob.producer else None
            role, x = rule and rule.role, self.tensors[blob]
            if role == "head" and x.rank == 3 and not self.decoding.coordinates:
                heads.append(name)
                classes = x.fixed(2) - 5
            elif role == "detections" and x.rank == 4 and x.sizes[3] == 7 and not in_pixels:
                tables.append(name)
        if heads or tables:
            found = replace(self.decoding, heads=heads, detections=tables, classes=classes)
            records = (self.outputs[name].producer for name in heads or tables)
            return replace(found, task="detection", maps=[self._head(r) for r in records if r])
        sizes = x.sizes
        if len(self.outputs) == 1 and len(sizes) > 1 and math.prod(s or 0 for s in sizes[2:]) == 1:
            return replace(self.decoding, task="classification", classes=sizes[1])
        return self.decoding
