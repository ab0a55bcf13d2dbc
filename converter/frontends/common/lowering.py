"""Turn a net into an ONNX graph, one registered function per layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.common.inputs import InputShapes, resolve_shapes
from ortops.converter.frontends.common.net import Net
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.weights import Default, Weights
from ortops.converter.graph import Array, Tensor, building, current, op
from ortops.errors import ConversionError, suggestion

DEFAULT_OPSET = 18
_MOST_PROBLEMS = 100


@dataclass
class Layer:
    """What a lowering function can ask about its layer."""

    record: Record
    lowering: Lowering
    blobs: list[Array] = field(default_factory=list)
    nodes: list[ir.Node] = field(default_factory=list)

    @property
    def top_count(self) -> int:
        return len(self.record.outputs)

    @property
    def stored_shapes(self) -> list[tuple[int, ...]]:
        return self.lowering.weights.stored_shapes(self.record)

    def weights(self, *shape: int, default: Default | None = None) -> Array:
        """Return the layer's next blob. `default` makes it if the weights file has none."""
        self.blobs.append(self.lowering.weights.take(self.record, len(self.blobs), shape, default))
        return self.blobs[-1]

    def note(self, **facts: Any) -> None:
        """Tell the model's metadata something."""
        self.lowering.facts.update(facts)

    def warn(self, text: str) -> None:
        self.lowering.warnings.append(self.record.says(text))

    def ties_size(self, x: Tensor, axes: slice = slice(2, None)) -> None:
        """Warn if these axes are symbolic, since the layer works at one size only."""
        if None in x.sizes[axes]:
            self.warn("it ties the net to one size, though the input's is symbolic")

    def declared_sizes(self, position: int = 0) -> tuple[int, ...]:
        """Return an input's shape, taking symbolic sizes at what the definition declares."""
        blob = self.record.inputs[position]
        x = self.lowering.tensors[blob]
        if None in x.sizes[1:]:
            x = self.lowering.at_declared_size.tensors[blob]
        return tuple(x.fixed(axis) for axis in range(1, x.rank))


class Lowering:
    """One pass over the layers that the outputs need."""

    def __init__(
        self,
        net: Net,
        weights: Weights,
        input_shapes: InputShapes | None = None,
        outputs: Sequence[str] | None = None,
        opset: int = DEFAULT_OPSET,
    ) -> None:
        self.net, self.weights, self._cut = net, weights, outputs
        self.outputs = net.select(outputs)
        self.records = net.needed(self.outputs.values())
        used = {*self.outputs.values(), *(b for record in self.records for b in record.inputs)}
        if outputs is None:
            used.update(blob for blob, shape in net.inputs.items() if shape is not None)
        self.shapes = resolve_shapes(net, input_shapes, used)
        self.graph = ir.Graph([], [], nodes=[], opset_imports={"": opset}, name=net.framework)
        self.tensors: dict[Blob, Tensor] = {}
        self.layers: dict[Record, Layer] = {}
        self.problems: dict[Record, list[str]] = {}
        self.warnings: list[str] = []
        self.facts: dict[str, Any] = {}
        self._last_versions = {b.name: b for record in net.layers for b in record.outputs}

    def run(self, *, keep_going: bool = False) -> Lowering:
        """Build the graph. `keep_going` collects problems and lowers what they leave in reach."""
        for name in self.weights.supplied.keys() - {record.name for record in self.net.layers}:
            hint = suggestion(name, (record.name for record in self.net.layers))
            raise ConversionError(f"blobs= names the layer {name!r}, which does not exist.{hint}")
        arguments = self._bind(keep_going)
        for blob, shape in self.shapes.items():
            self.tensors[blob] = Tensor(
                name=blob.name, shape=ir.Shape(shape), type=ir.TensorType(ir.DataType.FLOAT)
            )
            self.graph.inputs.append(self.tensors[blob])
        with building(self.graph, reserved=self.outputs) as builder:
            for record in self.records:
                if record in self.problems or not all(b in self.tensors for b in record.inputs):
                    continue
                builder.scope = record.name or record.type
                try:
                    self._lower(record, arguments[record])
                except Exception as error:  # a plugin's function may raise anything
                    text = str(error) if isinstance(error, ValueError) else repr(error)
                    self.problems[record] = [record.says(text)]
                    if not keep_going:
                        # Weights of the wrong length are read as nonsense; name the length.
                        if dry := self.weights.dry_run():
                            shapes = {blob.name: shape for blob, shape in self.shapes.items()}
                            Lowering(self.net, dry, shapes, self._cut).run()
                        raise ConversionError(record.says(text)) from error
            for name, blob in self.outputs.items():
                if blob in self.tensors:
                    self.graph.outputs.append(op.Identity(self.tensors[blob]))
                    self.graph.outputs[-1].name = name
        self.weights.finish(self.records)
        return self

    def _bind(self, keep_going: bool) -> dict[Record, dict[str, Any]]:
        """Read every layer's fields first, so that all that is unsupported shows at once."""
        arguments, listed = {}, []
        for record in self.records:
            problems = list(record.problems)
            if (rule := self.net.rule(record)) is None:
                hint = suggestion(record.type, self.net.registry) or " A plugin can add it."
                problems.append(record.says(f"this layer type is not supported.{hint}"))
            else:
                arguments[record], binder = self.net.bind(record, rule)
                self.warnings += binder.warnings
                problems += binder.problems
                if not problems and not rule.accepts(len(record.inputs)):
                    problems.append(record.says(f"it cannot take {len(record.inputs)} inputs"))
            if problems:
                self.problems[record] = problems
            listed += problems
            if len(listed) > _MOST_PROBLEMS and not keep_going:
                raise ConversionError(*listed[:_MOST_PROBLEMS], "(more problems follow)")
        if listed and not keep_going:
            raise ConversionError(*listed)
        return arguments

    def _lower(self, record: Record, arguments: dict[str, Any]) -> None:
        rule, layer = self.net.rule(record), Layer(record, self)
        assert rule
        inputs = [self.tensors[blob] for blob in record.inputs]
        previous = self.graph[-1] if len(self.graph) else None
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            result = rule.function(*[layer][: rule.takes_layer], *inputs, **arguments)
        results = list(result) if isinstance(result, Sequence) else [result]
        if len(results) != layer.top_count:
            raise ConversionError(f"it gives {len(results)} outputs, not {layer.top_count}")
        self.weights.finish_layer(record, len(layer.blobs))
        for node in reversed(self.graph):
            if node is previous:
                break
            layer.nodes.append(node)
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

    def release(self) -> None:
        """Let go of the weights, so that a pass that replaces some can free them."""
        self.weights = Weights()
        self.layers.clear()

    @cached_property
    def at_declared_size(self) -> Lowering:
        """The same net without weights, with the declared size in place of each symbol."""
        shapes = {}
        for blob, shape in self.shapes.items():
            declared = self.net.declared.get(blob.name, ())
            if len(declared) != len(shape) or not all(isinstance(d, int) for d in declared):
                raise ConversionError(
                    "it needs a fixed size, and the definition declares none; give an input shape"
                )
            pairs = zip(shape, declared, strict=True)
            shapes[blob.name] = [size if isinstance(size, int) else own for size, own in pairs]
        return Lowering(self.net, Weights(), shapes, self._cut).run()
