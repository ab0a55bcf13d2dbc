"""Read a backbone as the operations that can run on integers. All else stays float32."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.nodes import enlargement
from ortops.converter.graph.rewriting import attributes, constant, operand
from ortops.converter.graph.windows import Window
from ortops.converter.passes.precision.backbone import is_float, is_learned
from ortops.converter.passes.simplify.affine import as_affine

# These only move values, so their results keep the step and the zero point.
MOVES = ("Concat", "Flatten", "MaxPool", "Reshape", "Resize", "Slice", "Transpose")
# Scaling a channel of the input scales that of the result alike.
HOMOGENEOUS = ("Add", "AveragePool", "GlobalAveragePool", "LeakyRelu", "PRelu", "Relu")
CURVES = ("Clip", "Elu", "HardSigmoid", "Mish", "Selu", "Sigmoid", "Tanh")
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Filters:
    """The weights of a convolution. An inner product has no window."""

    weights: Array  # [filters, channels of a group, *kernel]
    bias: Array
    window: Window | None = None
    groups: int = 1

    @property
    def is_depthwise(self) -> bool:
        return self.groups == len(self.weights) > 1 and self.weights.shape[1] == 1

    @property
    def taps(self) -> int:
        return math.prod(self.weights.shape[2:])


@dataclass(frozen=True, eq=False)
class Operation:
    """One node, with the Relu or Clip that is fused into it; or all the nodes of a Mish."""

    kind: str  # an ONNX operator, "Mish", or "Filters"
    nodes: tuple[ir.Node, ...]
    inputs: tuple[Tensor, ...]
    output: Tensor
    bounds: tuple[float, float] = UNBOUNDED  # of the fused activation
    filters: Filters | None = None
    channels: slice = field(default_factory=lambda: slice(None))  # those that a Slice takes

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, self.output)

    @property
    def before_activation(self) -> ir.Value:
        return self.output if self.bounds == UNBOUNDED else self.nodes[0].outputs[0]

    @property
    def can_give_floats(self) -> bool:
        """Whether it is a matrix product, which can give its sums without rounding them."""
        if self.filters is None or (window := self.filters.window) is None:
            return self.filters is not None
        return self.filters.groups == 1 and window.is_pointwise and window.strides == (1, 1)

    @property
    def is_learned(self) -> bool:
        return is_learned(self.nodes[0])


def read_operations(nodes: list[ir.Node]) -> list[Operation]:
    """Return the operations among these nodes, in order."""
    found: dict[ir.Value, Operation] = {}
    for node in nodes:
        for new in _read(node) if not node.domain and all(map(_has_channels, node.outputs)) else ():
            before = found.get(new.inputs[0])
            if before and (bounds := _fused_bounds(before, node)):
                del found[before.output]
                new = replace(before, nodes=(*before.nodes, node), output=new.output, bounds=bounds)
            for part in new.nodes[1:]:
                found.pop(part.outputs[0], None)
            found[new.output] = new
    # The steps within a layer, such as the squares of a normalization, need more precision than
    # its result does. So a layer is taken whole, but for a convolution that starts it.
    covered = {node for each in found.values() for node in each.nodes}
    layers = defaultdict(set)
    for node in nodes:
        if any(map(is_float, node.outputs)):
            layers[layer_of(node)].add(node)
    return [
        each
        for each in found.values()
        if (own := layers[layer_of(each.nodes[0])]) <= covered
        or (each.is_learned and not _reads_squares(each.nodes[0], own))
    ]


def _reads_squares(node: ir.Node, layer: set[ir.Node]) -> bool:
    sources = layer.intersection(node.predecessors())
    return any(source.op_type == "Mul" or _reads_squares(source, layer) for source in sources)


def _has_channels(x: ir.Value | None) -> bool:
    if not isinstance(x, Tensor) or not is_float(x) or x.const_value is not None:
        return False
    return x.shape is not None and x.rank > 1 and bool(x.sizes[1])


def _read(node: ir.Node) -> Iterator[Operation]:
    kind, y = node.op_type, node.outputs[0]
    if not node.inputs or not _has_channels(x := node.inputs[0]):
        return
    assert isinstance(x, Tensor) and isinstance(y, Tensor)
    if filters := _filters(node):
        yield Operation("Filters", (node,), (x,), y, filters=filters)
    elif parts := _mish(node):
        yield Operation("Mish", (node, *parts), (x,), y)
    elif kind in ("Split", "Slice"):
        for part, channels in _channel_slices(node):
            if isinstance(part, Tensor) and part.uses():
                yield Operation("Slice", (node,), (x,), part, channels=channels)
    elif kind in ("Add", "Concat", "Mul"):
        inputs = tuple(operand(node, position) for position in range(len(node.inputs)))
        if all(_has_channels(each) and each.rank == y.rank for each in inputs):
            yield Operation(kind, (node,), inputs, y)
    elif kind in (*MOVES, *HOMOGENEOUS, *CURVES) and _is_plain(node):
        yield Operation(kind, (node,), (x,), y)


def _is_plain(node: ir.Node) -> bool:
    if node.op_type == "Resize":
        return node.attributes.get_string("mode") == "nearest" and enlargement(node) is not None
    return all(x is None or x.const_value is not None for x in node.inputs[1:])


def _filters(node: ir.Node) -> Filters | None:
    """Read a learned layer; or a scaling or an average, as a depthwise convolution."""
    x, window = operand(node), Window.read(node)
    channels = x.fixed(1)
    if node.op_type in ("Conv", "Gemm"):
        arrays = [array for array in map(constant, node.inputs[1:]) if array is not None]
        plain = window or attributes(node) == {"transB": 1}
        if plain and len(arrays) == len(node.inputs) - 1 and all(a.ndim == 1 for a in arrays[1:]):
            bias = sum(arrays[1:], np.zeros(len(arrays[0])))
            return Filters(arrays[0], bias, window, node.attributes.get_int("group", 1))
    elif node.op_type == "AveragePool" and window:
        if node.attributes.get_int("count_include_pad") or not any(window.pads):
            weights = np.full((channels, 1, *window.kernel), 1 / math.prod(window.kernel), "f")
            return Filters(weights, np.zeros(channels), window, channels)
    elif x.rank == 4 and (affine := as_affine(node)):
        scale, shift = affine
        return Filters(scale.astype("f").reshape(-1, 1, 1, 1), shift, Window.square(1), channels)
    return None


def _mish(node: ir.Node) -> list[ir.Node]:
    """Match z - z / HardSigmoid(s * s) with s = Sigmoid(z), which is the Mish of -z."""
    parts = [node]
    for kind in ("Div", "HardSigmoid", "Mul", "Sigmoid"):
        value = parts[-1].inputs[-1]
        if not value or value.is_graph_output() or set(value.consumers()) != {parts[-1]}:
            return []
        if (source := value.producer()) is None or source.op_type != kind:
            return []
        parts.append(source)
    _, divide, halve, square, sigmoid = parts
    same = node.inputs[0] is divide.inputs[0] is sigmoid.inputs[0] and len(set(square.inputs)) == 1
    halved = attributes(halve) == {"alpha": 0.5, "beta": 0.5}
    return parts[1:] if node.op_type == "Sub" and same and halved else []


def _channel_slices(node: ir.Node) -> Iterator[tuple[ir.Value, slice]]:
    arrays = [array for array in map(constant, node.inputs[1:]) if array is not None]
    if node.op_type == "Split" and arrays and node.attributes.get_int("axis") == 1:
        stops = arrays[0].cumsum().tolist()
        for part, start, stop in zip(node.outputs, [0, *stops], stops, strict=False):
            yield part, slice(start, stop)
    elif node.op_type == "Slice" and [a.tolist() for a in arrays[2:]] == [[1], [1]]:
        taken = range(operand(node).fixed(1))[arrays[0].item() : arrays[1].item()]
        yield node.outputs[0], slice(taken.start, taken.stop)


def _fused_bounds(before: Operation, node: ir.Node) -> tuple[float, float] | None:
    """Rounding to a range from zero does the work of a Relu, or of a Clip such as ReLU6."""
    fusing = before.kind in ("Filters", "Add") and before.bounds == UNBOUNDED
    if not fusing or not is_private(before.output, [node]):
        return None
    if node.op_type == "Clip" and len(node.inputs) == 3:
        floor, ceiling = map(constant, node.inputs[1:])
        return (0, float(ceiling)) if floor == 0 and ceiling is not None and ceiling > 0 else None
    return (0, math.inf) if node.op_type == "Relu" else None


def is_private(x: ir.Value, nodes: Collection[ir.Node]) -> bool:
    """Whether only these nodes read its values."""
    readers = (node for node in x.consumers() if node.op_type != "Shape")
    return not x.is_graph_output() and all(node in nodes for node in readers)


def connected(groups: Iterable[Sequence[Tensor]]) -> list[list[Tensor]]:
    """Merge the groups that share a tensor."""
    found: dict[Tensor, list[Tensor]] = {}
    for group in groups:
        merged = list(dict.fromkeys(y for x in group for y in found.get(x, [x])))
        found |= dict.fromkeys(merged, merged)
    return [merged for x, merged in found.items() if x is merged[0]]


def tensors_of(operations: Iterable[Operation]) -> list[Tensor]:
    return list(dict.fromkeys(x for each in operations for x in each.tensors))
