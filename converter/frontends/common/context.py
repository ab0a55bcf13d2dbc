"""The `layer` argument of a layer function."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.weights import Default
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.inference import named_sizes
from ortops.converter.graph.models import new_input
from ortops.core.options import Options

if TYPE_CHECKING:
    from ortops.converter.frontends.common.lowering import Lowering


@dataclass
class LayerContext:
    record: Record
    lowering: Lowering
    blobs: list[Array] = field(default_factory=list)
    nodes: list[ir.Node] = field(default_factory=list)

    @property
    def definition(self) -> Definition:
        return self.lowering.definition

    @property
    def options(self) -> Options:
        return self.lowering.options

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
        """Say how the outputs are to be read, in fields of `Decoding`."""
        self.lowering.decoding = replace(self.lowering.decoding, **facts)

    def state(self, name: str, like: Tensor) -> Tensor:
        """Add an input for what a recurrent layer keeps between calls, in the shape of `like`."""
        state = new_input(f"{self.record.name}_{name}_in", named_sizes(like.shape or ir.Shape([])))
        self.lowering.model.graph.inputs.append(state)
        return state

    def keep(self, state: Tensor, following: Tensor) -> None:
        """Add the output that the caller feeds as `state` in the next call."""
        self.lowering.states[str(state.name)] = op.Identity(following)

    def warn(self, text: str) -> None:
        self.lowering.warnings.append(self.record.says(text))

    def ties_size(self, x: Tensor, axes: slice = slice(2, None)) -> None:
        """Warn if these axes are symbolic, since the layer works at one size only."""
        if None in x.sizes[axes] and not x.follows_values:  # a count of regions is no input size
            self.warn("it ties the net to one size, though the input's is symbolic")

    def declared_sizes(self, position: int = 0) -> tuple[int, ...]:
        """Return an input's shape, taking symbolic sizes at what the definition declares."""
        blob = self.record.inputs[position]
        x = self.lowering.tensors[blob]
        if None in x.sizes[1:]:
            x = self.lowering.at_declared_size[blob]
        return tuple(x.fixed(axis) for axis in range(1, x.rank))
