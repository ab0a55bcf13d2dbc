"""The open graph: its names, its constants, and the sizes that it has computed."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from ortops.converter import limits
from ortops.converter.graph.formulas import Formula
from ortops.converter.graph.tensor import (
    Dim,
    Operand,
    Tensor,
    common_type,
    converted,
    current,
    op,
    open_builder,
)
from ortops.errors import ConversionError

LAYER = "ortops.layer"  # the key of a node's metadata that names the layer that it stands for
_VALUE_SHAPED = ("Compress", "Loop", "NonMaxSuppression", "NonZero", "TopK", "Unique")
_PLAIN_ATTRIBUTES: dict[type, Callable[[str, Any], ir.Attr]] = {
    int: ir.AttrInt64,
    float: ir.AttrFloat32,
    str: ir.AttrString,
}
SHARED_SIZE = 64  # constants up to this size are stored once per value


def layer_of(node: ir.Node) -> str:
    return node.metadata_props.get(LAYER) or node.name or "graph"


def all_nodes(graph: ir.Graph) -> list[ir.Node]:
    """Nested nodes too. onnx-ir's own looks at every attribute, which took a tenth of the time."""
    nodes = list(graph)
    for node in nodes:
        if node.op_type in ("If", "Loop", "Scan", "SequenceMap"):
            bodies = (a for a in node.attributes.values() if a.type is ir.AttributeType.GRAPH)
            nodes += (inner for body in bodies for inner in body.as_graph())
    return nodes


class Builder:
    """Appends nodes to a graph, and gives every value a unique name and its shape."""

    def __init__(self, graph: ir.Graph, reserved: Iterable[str] = ()) -> None:
        self.root = self.graph = graph
        self.opset = graph.opset_imports[""]
        self.scope = "graph"  # the layer that new nodes stand for
        nodes = all_nodes(graph)
        values = [*graph.inputs, *(value for node in nodes for value in node.outputs)]
        names = [
            *reserved,
            *graph.initializers,
            *(v.name for v in values),
            *(n.name for n in nodes),
        ]
        self._taken = dict.fromkeys(names, 1)
        for value in (*values, *graph.initializers.values()):
            value.__class__ = Tensor  # which adds methods alone, so any graph can be built on
        self._computed = 0
        self._constants: dict[object, Tensor] = {}
        self._dims: ChainMap[Tensor, tuple[Dim, ...]] = ChainMap()
        self._formulas: ChainMap[Formula, Tensor] = ChainMap()
        self.in_plugin = False
        self.sources: dict[str, tuple[ir.Value, int]] = {}  # each symbol's first input and axis
        for x in graph.inputs:
            for axis, size in enumerate(x.shape or ()):
                if not isinstance(size, int) and size.value:
                    self.sources.setdefault(size.value, (x, axis))

    def unique(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._taken[wish] += 1
            name = f"{wish}_{self._taken[wish]}"
        self._taken[name] = 1
        return name

    def reserve(self, *shape: int) -> None:
        """Announce a constant before computing it, so that an absurd one is refused."""
        self._computed += (count := math.prod(shape))
        for what, size, limit in (
            ("it needs a constant of", count, limits.CONSTANT_VALUES),
            ("the net's constants come to", self._computed, limits.ALL_CONSTANT_VALUES),
        ):
            if size > limit:
                raise ConversionError(f"{what} {size:,} values; the limit is {limit:,}")

    def constant(self, values: npt.ArrayLike) -> Tensor:
        array = np.asarray(values)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        small = array.size <= SHARED_SIZE
        key = (array.dtype, array.shape, array.tobytes()) if small else id(array)
        known = self._constants.get(key)
        if known is None or not known.is_initializer():
            tensor = ir.Tensor(array, name=self.unique(f"{self.scope}/constant"))
            known = self._constants[key] = Tensor(
                name=tensor.name,
                shape=ir.Shape(array.shape),
                type=ir.TensorType(tensor.dtype),
                const_value=tensor,
            )
            self.root.register_initializer(known)
        return known

    def value(self, operand: Operand) -> ir.Value:
        """Turn a number, an array or a list of sizes into a value of the graph."""
        if isinstance(operand, ir.Value):
            return operand
        if isinstance(operand, Sequence) and any(isinstance(item, Tensor) for item in operand):
            parts: list[Operand] = [d if isinstance(d, Tensor) else [d] for d in operand]
            return op.Concat(*(converted(d, common_type(parts)) for d in parts), axis=0)
        return self.constant(np.asarray(operand))

    def node(
        self,
        op_type: str,
        inputs: Iterable[Operand | None],
        attributes: Mapping[str, Any],
        outputs: int = 1,
        domain: str = "",
    ) -> tuple[Tensor, ...]:
        """Append a node, and leave the types and shapes of its outputs to the caller."""
        name = self.unique(f"{self.scope}/{op_type}")
        results = tuple(Tensor(name=self.unique(f"{name}:{index}")) for index in range(outputs))
        values = [None if operand is None else self.value(operand) for operand in inputs]
        settings = [_attribute(key, value) for key, value in attributes.items()]
        node = ir.Node(domain, op_type, values, settings, outputs=results, name=name)
        if op_type in _VALUE_SHAPED or any(getattr(x, "follows_values", 0) for x in values):
            for result in results:
                result.follows_values = True
        node.metadata_props[LAYER] = self.scope
        self.graph.append(node)
        self.root.opset_imports.setdefault(domain, 1)
        return results

    def dims(self, x: Tensor) -> tuple[Dim, ...]:
        if x not in self._dims:
            assert x.shape is not None
            dims: list[Dim] = []
            for axis, size in enumerate(x.shape):
                if isinstance(size, int):
                    dims.append(size)
                elif formula := self.formula(size.value):
                    dims.append(self.computed(formula))
                else:
                    dims.append(_measured(x, axis, size.value))
            self._dims[x] = tuple(dims)
        return self._dims[x]

    def formula(self, name: str | None) -> Formula | None:
        """Return how a named size follows from an input's, if it does."""
        formula = Formula.parse(name)
        return formula if formula and formula.symbol in self.sources else None

    def computed(self, formula: Formula) -> Tensor:
        """Compute a size from the input's. Asking a map would keep its node from being fused."""
        size = self._formulas.get(formula)
        if size is None or (node := size.producer()) is None or node.graph is None:
            if formula == (root := Formula(formula.symbol)):
                size = _measured(*self.sources[formula.symbol], formula.symbol)
            else:
                quotient = (self.computed(root) + formula.offset) // formula.divisor
                size = quotient * formula.factor + formula.addend
            self._formulas[formula], size.is_count = size, True
        return size

    def forget_dims(self) -> None:
        """Call this after renaming a size, or removing nodes that may have computed one."""
        self._dims.clear()

    @contextmanager
    def inside(self, body: ir.Graph) -> Iterator[None]:
        """Append to the body of a loop for a while."""
        outer = self.graph, self._dims, self._formulas
        self.graph, self._dims = body, self._dims.new_child()
        self._formulas = self._formulas.new_child()
        try:
            yield
        finally:
            self.graph, self._dims, self._formulas = outer


def _measured(x: ir.Value, axis: int, name: str | None) -> Tensor:
    size = op.Gather(op.Shape(x), [axis])
    size.symbol, size.is_count = name, True
    return size


def _attribute(name: str, value: Any) -> ir.Attr:
    # onnx-ir is slow to tell the usual types.
    if isinstance(value, list | tuple) and all(isinstance(item, int) for item in value):
        return ir.AttrInt64s(name, value)
    if make := _PLAIN_ATTRIBUTES.get(type(value)):
        return make(name, value)
    return ir.convenience.convert_attribute(name, value)


@contextmanager
def building(graph: ir.Graph, reserved: Iterable[str] = ()) -> Iterator[Builder]:
    """Make `graph` the one that `op` appends to. No new value takes a reserved name."""
    token = open_builder.set(Builder(graph, reserved))
    try:
        yield current()
    finally:
        open_builder.reset(token)
