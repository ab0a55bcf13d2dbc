"""A symbolic height or width gets a name that says how it follows from the input's.

Runtimes then see which maps are the same size, and fuse their sums as they do at fixed sizes. A
node that asks a map for such a size computes it from the input's instead, once for all that ask.
"""

import functools
from dataclasses import dataclass

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.rewriting import (
    constant,
    graph_pass,
    rewrite,
)
from ortops.converter.graph.windows import Window

_SLIDING = ("Conv", "MaxPool", "AveragePool")
_SAME_SIZE = (
    *("Add", "Sub", "Mul", "Div", "Sum", "Max", "BatchNormalization", "LRN", "Identity"),
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Elu", "Sigmoid", "HardSigmoid", "Tanh"),
)


@dataclass(frozen=True)
class _Size:
    """(symbol + offset) // divisor, a form that sliding a window keeps."""

    symbol: str
    offset: int = 0
    divisor: int = 1

    def after(self, spare: int, stride: int) -> "_Size":
        offset = self.offset + (spare + stride) * self.divisor
        return _Size(self.symbol, offset, self.divisor * stride)

    def __str__(self) -> str:
        total = f"({self.symbol}{self.offset:+})" if self.offset else self.symbol
        return total if self.divisor == 1 else f"{total}//{self.divisor}"


@graph_pass
def name_sizes(model: ir.Model) -> None:
    known = _name_maps(model.graph)
    sources = {
        _name(dim): (x, axis)
        for x in model.graph.inputs
        if isinstance(x, Tensor)
        for axis, dim in enumerate(x.shape or ())
    }

    @functools.cache
    def computed(name: str) -> Tensor:
        size = known[name]
        x, axis = sources[size.symbol]
        return (op.Gather(op.Shape(x), [axis]) + size.offset) // size.divisor

    def compute(node: ir.Node) -> Tensor | None:
        asker = node.inputs[0].producer() if node.op_type == "Gather" and node.inputs[0] else None
        if asker is None or asker.op_type != "Shape" or not (x := asker.inputs[0]) or not x.shape:
            return None
        axes = constant(node.inputs[1])
        name = _name(x.shape[int(axes[0])]) if axes is not None and axes.shape == (1,) else None
        if name in known and known[name].symbol in sources and not asker.attributes:
            return op.Identity(computed(name))
        return None

    if known:
        rewrite(model, compute)


def _name_maps(graph: ir.Graph) -> dict[str, _Size]:
    known: dict[str, _Size] = {}
    for node in graph:
        y = node.outputs[0]
        maps = [x.shape for x in node.inputs if x and x.shape is not None and len(x.shape) == 4]
        if node.domain or not maps or y.shape is None or len(y.shape) != 4 or y.is_graph_output():
            continue
        dims = list(y.shape)
        for axis in (2, 3):
            names = [_name(shape[axis]) for shape in maps]
            if not y.shape.is_unknown_dim(axis):
                continue
            if node.op_type in _SLIDING and names[0] and (window := Window.read(node)):
                steps = window.spare(axis - 2), window.strides[axis - 2]
                size = known.get(names[0], _Size(names[0])).after(*steps)
                known[str(size)], dims[axis] = size, ir.SymbolicDim(str(size))
            elif node.op_type == "Concat" and node.attributes.get_int("axis") == 1:
                dims[axis] = ir.SymbolicDim(next(filter(None, names), None))
            elif node.op_type in _SAME_SIZE and len(sizes := {s[axis] for s in maps} - {1}) == 1:
                dims[axis] = sizes.pop()
        y.shape = ir.Shape(dims)
    return known


def _name(dim: int | ir.SymbolicDim) -> str | None:
    return None if isinstance(dim, int) else dim.value
