"""The open graph, the tensors in it, and `op`, which adds nodes to it."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from ortops.converter import limits
from ortops.converter.graph.inference import infer_outputs
from ortops.errors import ConversionError

Array: TypeAlias = npt.NDArray[Any]

LAYER = "ortops.layer"  # the key of a node's metadata that names the layer that it stands for
SHARED_SIZE = 64  # constants up to this size are stored once per value


class Tensor(ir.Value):
    """A value in the graph, with arithmetic that adds nodes."""

    __array_ufunc__ = None  # makes `array * tensor` call __rmul__
    symbol: str | None = None  # on a Dim: the name of the size that it holds

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """The shape, with None for what only a run can tell."""
        assert self.shape is not None
        return tuple(size if isinstance(size, int) else None for size in self.shape)

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The shape, fit for arithmetic whether or not it is known."""
        return current().dims(self)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def fixed(self, axis: int) -> int:
        """Return a size that must be known now, such as a channel count."""
        if (size := self.sizes[self.axis(axis)]) is None:
            raise ConversionError(
                f"axis {axis} of its input {self.shape} must have a fixed size; "
                "give a number in the input shape"
            )
        return size

    def axis(self, axis: int) -> int:
        """Check an axis that may count from the end, and count it from the start."""
        if not -self.rank <= axis < self.rank:
            raise ConversionError(f"axis {axis} is out of range for the shape {self.shape}")
        return axis % self.rank

    def shaped(self, dims: Iterable[Dim | None]) -> Tensor:
        """Record a shape that ONNX cannot infer. It must be certain: runtimes rely on it."""
        self.shape = ir.Shape([d.symbol if isinstance(d, Tensor) else d for d in dims])
        return self

    def _like(self, other: Operand) -> Operand:
        assert self.dtype is not None
        return other if isinstance(other, ir.Value) else np.asarray(other, self.dtype.numpy())

    def __add__(self, other: Operand) -> Tensor:
        return self if _equals(other, 0) else op.Add(self, self._like(other))

    def __sub__(self, other: Operand) -> Tensor:
        return self if _equals(other, 0) else op.Sub(self, self._like(other))

    def __mul__(self, other: Operand) -> Tensor:
        return self if _equals(other, 1) else op.Mul(self, self._like(other))

    def __truediv__(self, other: Operand) -> Tensor:
        return self if _equals(other, 1) else op.Div(self, self._like(other))

    def __rsub__(self, other: Operand) -> Tensor:
        return op.Sub(self._like(other), self)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return op.Div(self._like(other), self)

    def __neg__(self) -> Tensor:
        return op.Neg(self)

    def __gt__(self, other: Operand) -> Tensor:
        return op.Greater(self, self._like(other))

    def __lt__(self, other: Operand) -> Tensor:
        return op.Less(self, self._like(other))

    def __and__(self, other: Operand) -> Tensor:
        return op.And(self, other)

    def __or__(self, other: Operand) -> Tensor:
        return op.Or(self, other)

    def __invert__(self) -> Tensor:
        return op.Not(self)

    __radd__ = __add__
    __rmul__ = __mul__
    # Div truncates integers, which is floor division for sizes.
    __floordiv__ = __truediv__
    __rfloordiv__ = __rtruediv__


# A size: a number where it is known now, else an int64 tensor of shape [1] that computes it.
Dim: TypeAlias = int | Tensor
Operand: TypeAlias = ir.Value | Array | float | Sequence[float | Tensor]


def _equals(operand: Operand, number: int) -> bool:
    return isinstance(operand, int | float) and operand == number


def layer_of(node: ir.Node) -> str:
    return node.metadata_props.get(LAYER) or node.name or "graph"


class Builder:
    """Appends nodes to a graph, and gives every value a unique name and its shape."""

    def __init__(self, graph: ir.Graph, reserved: Iterable[str] = ()) -> None:
        self.root = self.graph = graph
        self.opset = graph.opset_imports[""]
        self.scope = "graph"  # the layer that new nodes stand for
        nodes = list(graph.all_nodes())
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
            return op.Concat(*(d if isinstance(d, Tensor) else [d] for d in operand), axis=0)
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
        node.metadata_props[LAYER] = self.scope
        self.graph.append(node)
        self.root.opset_imports.setdefault(domain, 1)
        return results

    def dims(self, x: Tensor) -> tuple[Dim, ...]:
        if x not in self._dims:
            assert x.shape is not None
            dims: list[Dim] = []
            shape = op.Shape(x) if None in x.sizes else None
            for axis, size in enumerate(x.shape):
                if isinstance(size, int):
                    dims.append(size)
                else:
                    dims.append(dim := op.Gather(shape, [axis]))
                    dim.symbol = size.value
            self._dims[x] = tuple(dims)
        return self._dims[x]

    def forget_dims(self) -> None:
        """Call this after removing nodes, which may have computed sizes."""
        self._dims.clear()

    @contextmanager
    def inside(self, body: ir.Graph) -> Iterator[None]:
        """Append to the body of a loop for a while."""
        outer = self.graph, self._dims
        self.graph, self._dims = body, self._dims.new_child()
        try:
            yield
        finally:
            self.graph, self._dims = outer


def _attribute(name: str, value: Any) -> ir.Attr:
    if isinstance(value, list | tuple) and all(isinstance(item, int) for item in value):
        return ir.AttrInt64s(name, value)  # most are such lists, which onnx-ir is slow to tell
    return ir.convenience.convert_attribute(name, value)


class _Operators:
    """`op.Conv(x, weights, strides=[2, 2])`: any ONNX operator; arrays become constants."""

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.several(1, op_type, *inputs, **attributes)[0]

    def several(
        self, count: int, op_type: str, *inputs: Operand | None, **attributes: Any
    ) -> tuple[Tensor, ...]:
        """Add an operator that has `count` outputs."""
        builder = current()
        outputs = builder.node(op_type, inputs, attributes, count)
        infer_outputs(builder.graph[-1], builder.opset)
        return outputs


op = _Operators()
_open: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    return _open.get()


@contextmanager
def building(graph: ir.Graph, reserved: Iterable[str] = ()) -> Iterator[Builder]:
    """Make `graph` the one that `op` appends to. No new value takes a reserved name."""
    token = _open.set(Builder(graph, reserved))
    try:
        yield current()
    finally:
        _open.reset(token)
