"""How each kind of node runs channels last, and what it gains or loses by that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Dim, Operand, Tensor, op
from ortops.converter.graph.nodes import (
    ACTIVATIONS,
    ARITHMETIC,
    Convolution,
    copy,
    enlargement,
    is_channels_last,
    is_map,
    window_of,
)
from ortops.converter.graph.rewriting import attributes, constant, operand, private_producer
from ortops.converter.graph.shapes import concat, split, transpose
from ortops.converter.graph.windows import Window
from ortops.converter.passes.cpu import costs
from ortops.converter.passes.cpu.costs import Sizes
from ortops.converter.passes.cpu.lrn import normalized
from ortops.converter.passes.cpu.pixels import Pixels, Positions, positions
from ortops.converter.passes.cpu.winograd import best_tiling
from ortops.converter.passes.simplify.affine import as_affine

_MOST_GROUPS = 4
_MARGIN = 0.93  # a closer call might go the other way on another processor
# ONNX Runtime leaves its blocked layout for these, and comes back after them.
_UNBLOCKED = {"Div", "Sub", "Max", "Sqrt", "Neg", "PRelu", "Split", "LRN"}


@dataclass
class Twins:
    """The channels-last twin of each map."""

    maps: dict[ir.Value | None, Tensor] = field(default_factory=dict)
    # For a map still in tiles: those, and the rising function that is yet to be applied to them.
    tiled: dict[ir.Value | None, tuple[Pixels, Callable[[Tensor], Tensor]]] = field(
        default_factory=dict
    )

    def __getitem__(self, value: ir.Value | None) -> Tensor:
        if value not in self.maps:
            assert isinstance(value, Tensor)
            self.maps[value] = transpose(value, 0, 2, 3, 1)
        return self.maps[value]


@dataclass(frozen=True)
class Form:
    gain: float  # nanoseconds
    build: Callable[[Twins], Sequence[Tensor]]


def form_of(node: ir.Node, sizes: Sizes) -> Form | None:
    if node.domain or node.op_type not in _FORMS or not any(map(is_map, node.inputs)):
        return None
    if node.op_type != "Transpose" and not all(map(is_map, node.outputs)):
        return None
    return _FORMS[node.op_type](node, sizes)


def _corners(window: Window, x: Tensor) -> list[Positions]:
    """Where each window starts in the padded map, by row and by column."""
    counts = [window.positions(axis, x.dims[axis + 1]) for axis in (0, 1)]
    return [positions(count) * step for count, step in zip(counts, window.strides, strict=True)]


def _convolution(node: ir.Node, sizes: Sizes) -> Form | None:
    if (conv := Convolution.of(node)) is None or conv.groups > _MOST_GROUPS:
        return None
    y = node.outputs[0]
    direct = conv.weights.size * (math.prod(sizes.sides(y)) * costs.PRODUCT + costs.FETCH)
    if conv.is_pointwise:

        def multiply(twins: Twins) -> list[Tensor]:
            x = twins[conv.x]
            x = Pixels.of(x).take(*_corners(conv, x)) if max(conv.strides) > 1 else x
            return [op.MatMul(x, np.ascontiguousarray(conv.weights[:, :, 0, 0].T)) + conv.bias]

        loss = direct * 0.03 + (sizes.values(y) + conv.weights.size) * costs.PASS
        return Form(-loss, multiply) if conv.groups == 1 else None
    groups = [replace(conv, weights=w, groups=1) for w in np.split(conv.weights, conv.groups)]
    if (tiling := best_tiling(groups[0], sizes.sides(y))) is None:
        return None

    def convolve(twins: Twins) -> list[Tensor]:
        x = twins[conv.x]
        parts = zip(groups, split(x, [conv.weights.shape[1]] * conv.groups, 3), strict=True)
        tiles = [replace(tiling, conv=group).build(part) for group, part in parts]
        if conv.groups == 1:
            twins.tiled[y] = tiles[0], lambda part: part + conv.bias
        return [concat([pixels.take(*_corners(conv, x)) for pixels in tiles], 3) + conv.bias]

    copying = (sizes.values(conv.x) + sizes.values(y)) * costs.PASS if conv.groups > 1 else 0
    return Form(direct * _MARGIN - conv.groups * tiling.cost(sizes.sides(y)) - copying, convolve)


def _pointwise_gain(node: ir.Node, sizes: Sizes) -> float:
    passing = sizes.values(node.outputs[0]) * costs.PASS
    if node.op_type in _UNBLOCKED:
        return 1.5 * passing
    producers = [private_producer(value) for value in node.inputs]
    fused = {"Conv", "Add"} if node.op_type in ACTIVATIONS else {"Conv"}
    return -passing if any(p and p.op_type in fused for p in producers) else 0


def _is_rising(node: ir.Node | None) -> bool:
    if node is None or node.op_type not in ACTIVATIONS:
        return False
    return all(setting >= 0 for setting in attributes(node).values())


def _function(node: ir.Node, sizes: Sizes) -> Form:
    x, *bounds = node.inputs

    def build(twins: Twins) -> list[Tensor]:
        if x in twins.tiled and _is_rising(node):
            pixels, finish = twins.tiled[x]
            twins.tiled[node.outputs[0]] = pixels, lambda y: copy(node, finish(y), *bounds)
        return [copy(node, twins[x], *bounds)]

    return Form(_pointwise_gain(node, sizes), build)


def _arithmetic(node: ir.Node, sizes: Sizes) -> Form | None:
    if not all(is_map(value) or constant(value) is not None for value in node.inputs):
        return None

    def twin(twins: Twins, value: ir.Value | None) -> Operand:
        if (array := constant(value)) is None:
            return twins[value]
        return np.moveaxis(np.array(array, ndmin=4), 1, 3).copy()

    gain = _pointwise_gain(node, sizes)
    return Form(gain, lambda twins: [copy(node, *(twin(twins, value) for value in node.inputs))])


def _affine(node: ir.Node, sizes: Sizes) -> Form | None:
    if (affine := as_affine(node)) is None:
        return None
    loss = 2 * sizes.values(node.outputs[0]) * costs.PASS
    return Form(-loss, lambda twins: [twins[node.inputs[0]] * affine[0] + affine[1]])


def _lrn(node: ir.Node, sizes: Sizes) -> Form:
    gain = 2 * _pointwise_gain(node, sizes)  # it would reorder both on the way in and out
    return Form(gain, lambda twins: [normalized(node, twins[node.inputs[0]], 3)])


def _concat(node: ir.Node, _: Sizes) -> Form | None:
    if node.attributes.get_int("axis") != 1 or not all(map(is_map, node.inputs)):
        return None
    return Form(0, lambda twins: [op.Concat(*(twins[value] for value in node.inputs), axis=3)])


def _split(node: ir.Node, sizes: Sizes) -> Form | None:
    if node.attributes.get_int("axis") != 1:
        return None
    lengths = [part.fixed(1) for part in node.outputs if is_map(part)]
    return Form(_pointwise_gain(node, sizes), lambda twins: split(twins[operand(node)], lengths, 3))


def _max_pool(node: ir.Node, sizes: Sizes) -> Form | None:
    pool = window_of(node, "MaxPool")
    if pool is None or max(pool.dilations) > 1 or max(pool.kernel) > 3:
        return None
    source = node.inputs[0]

    def build(twins: Twins) -> list[Tensor]:
        x = twins[source]
        pixels, finish = twins.tiled.get(source) or (Pixels.of(x), lambda y: y)
        # Repeating the edge changes no maximum, so it stands in for the padding.
        rows, columns = (
            [_clamp(corner + (tap - pool.pads[axis]), x.dims[axis + 1]) for tap in range(size)]
            for axis, (corner, size) in enumerate(zip(_corners(pool, x), pool.kernel, strict=True))
        )
        return [finish(op.Max(*(pixels.take(row, column) for row in rows for column in columns)))]

    gathered = sizes.values(node.outputs[0]) * pool.kernel[0] * pool.kernel[1]
    before = private_producer(source)
    conv = Convolution.of(private_producer(before.inputs[0]) if before else None)
    spared = sizes.values(source) if _is_rising(before) and conv and not conv.is_pointwise else 0
    return Form((3 * spared - 2 * gathered) * costs.PASS, build)


def _clamp(at: Positions, size: Dim) -> Positions:
    if isinstance(at, Tensor) or isinstance(size, Tensor):
        return op.Min(op.Max(at, 0), size - 1)
    return np.clip(at, 0, size - 1)


def _resize(node: ir.Node, sizes: Sizes) -> Form | None:
    scales, settings = enlargement(node), sorted(map(str, attributes(node).values()))
    if scales is None or settings != ["asymmetric", "floor", "nearest"]:
        return None
    if any(scale % 1 for scale in scales):
        return None

    def build(twins: Twins) -> list[Tensor]:
        x = twins[node.inputs[0]]
        pairs = zip(x.dims[1:3], map(int, scales), strict=True)
        return [Pixels.of(x).take(*(positions(size * scale) // scale for size, scale in pairs))]

    return Form(-sizes.values(node.outputs[0]) * costs.PASS / 2, build)


def _transpose(node: ir.Node, sizes: Sizes) -> Form | None:
    if not is_channels_last(node):
        return None
    x = node.inputs[0]
    return Form(sizes.values(x) * costs.CROSSING, lambda twins: [twins[x]])


_FORMS: dict[str, Callable[[ir.Node, Sizes], Form | None]] = {
    **dict.fromkeys((*ACTIVATIONS, "Sqrt", "Neg"), _function),
    **dict.fromkeys((*ARITHMETIC, "PRelu"), _arithmetic),
    "Conv": _convolution,
    "BatchNormalization": _affine,
    "LRN": _lrn,
    "Concat": _concat,
    "Split": _split,
    "MaxPool": _max_pool,
    "Resize": _resize,
    "Transpose": _transpose,
}
