"""How each kind of node runs in NHWC, and what it gains or loses by that."""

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
from ortops.converter.passes.cpu.costs import MapSizes, cpu, direct_cost
from ortops.converter.passes.cpu.lrn import normalized
from ortops.converter.passes.cpu.pixel_table import PixelTable, Positions, positions
from ortops.converter.passes.cpu.pools import is_monotonic
from ortops.converter.passes.cpu.winograd import best_tiling
from ortops.converter.passes.simplify.affine import as_affine

_MOST_GROUPS = 4
_MARGIN = 0.95  # a closer call might go the other way on another processor
# ONNX Runtime reorders a map out of NCHWc for these, and back after them.
_NCHW_ONLY = {"Div", "Sub", "Max", "Sqrt", "Neg", "PRelu", "Split", "LRN"}


@dataclass
class NhwcMaps:
    """The NHWC version of each map."""

    known: dict[ir.Value | None, Tensor] = field(default_factory=dict)
    # For a map still in tiles: those, and the monotonic function that is yet to be applied to them.
    tiled: dict[ir.Value | None, tuple[PixelTable, Callable[[Tensor], Tensor]]] = field(
        default_factory=dict
    )

    def __getitem__(self, value: ir.Value | None) -> Tensor:
        if value not in self.known:
            assert isinstance(value, Tensor)
            self.known[value] = transpose(value, 0, 2, 3, 1)
        return self.known[value]


@dataclass(frozen=True)
class NhwcNode:
    gain: float  # nanoseconds
    build: Callable[[NhwcMaps], Sequence[Tensor]]


def in_nhwc(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if node.domain or node.op_type not in _BY_OPERATOR or not any(map(is_map, node.inputs)):
        return None
    if node.op_type != "Transpose" and not all(map(is_map, node.outputs)):
        return None
    return _BY_OPERATOR[node.op_type](node, sizes)


def _corners(window: Window, x: Tensor) -> list[Positions]:
    """Where each window starts in the padded map, by row and by column."""
    counts = [window.positions(axis, x.dims[axis + 1]) for axis in (0, 1)]
    return [positions(count) * step for count, step in zip(counts, window.strides, strict=True)]


def _convolution(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if (conv := Convolution.of(node)) is None or conv.groups > _MOST_GROUPS:
        return None
    y = node.outputs[0]
    direct = direct_cost(conv, sizes.pixels(y))
    if conv.is_pointwise:

        def multiply(maps: NhwcMaps) -> list[Tensor]:
            x = maps[conv.x]
            x = PixelTable.of(x).take(*_corners(conv, x)) if max(conv.strides) > 1 else x
            return [op.MatMul(x, np.ascontiguousarray(conv.weights[:, :, 0, 0].T)) + conv.bias]

        loss = direct * 0.03 + (sizes.values(y) + conv.weights.size) * cpu().value
        return NhwcNode(-loss, multiply) if conv.groups == 1 else None
    groups = [replace(conv, weights=w, groups=1) for w in np.split(conv.weights, conv.groups)]
    if (tiling := best_tiling(groups[0], sizes.sides(y))) is None:
        return None

    def convolve(maps: NhwcMaps) -> list[Tensor]:
        x = maps[conv.x]
        parts = zip(groups, split(x, [conv.weights.shape[1]] * conv.groups, 3), strict=True)
        tiles = [replace(tiling, conv=group).build(part) for group, part in parts]
        if conv.groups == 1:
            maps.tiled[y] = tiles[0], lambda part: part + conv.bias
        return [concat([pixels.take(*_corners(conv, x)) for pixels in tiles], 3) + conv.bias]

    copying = (sizes.values(conv.x) + sizes.values(y)) * cpu().value if conv.groups > 1 else 0
    return NhwcNode(
        direct * _MARGIN - conv.groups * tiling.cost(sizes.sides(y)) - copying, convolve
    )


def _pointwise_gain(node: ir.Node, sizes: MapSizes) -> float:
    passing = sizes.values(node.outputs[0]) * cpu().value
    if node.op_type in _NCHW_ONLY:
        return 1.5 * passing
    producers = [private_producer(value) for value in node.inputs]
    fused = {"Conv", "Add"} if node.op_type in ACTIVATIONS else {"Conv"}
    return -passing if any(p and p.op_type in fused for p in producers) else 0


def _function(node: ir.Node, sizes: MapSizes) -> NhwcNode:
    x, *bounds = node.inputs

    def build(maps: NhwcMaps) -> list[Tensor]:
        if x in maps.tiled and is_monotonic(node):
            pixels, finish = maps.tiled[x]
            maps.tiled[node.outputs[0]] = pixels, lambda y: copy(node, finish(y), *bounds)
        return [copy(node, maps[x], *bounds)]

    return NhwcNode(_pointwise_gain(node, sizes), build)


def _arithmetic(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if not all(is_map(value) or constant(value) is not None for value in node.inputs):
        return None

    def moved(maps: NhwcMaps, value: ir.Value | None) -> Operand:
        if (array := constant(value)) is None:
            return maps[value]
        return np.moveaxis(np.array(array, ndmin=4), 1, 3).copy()

    gain = _pointwise_gain(node, sizes)
    return NhwcNode(gain, lambda maps: [copy(node, *(moved(maps, value) for value in node.inputs))])


def _affine(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if (affine := as_affine(node)) is None:
        return None
    loss = 2 * sizes.values(node.outputs[0]) * cpu().value
    return NhwcNode(-loss, lambda maps: [maps[node.inputs[0]] * affine[0] + affine[1]])


def _lrn(node: ir.Node, sizes: MapSizes) -> NhwcNode:
    gain = 2 * _pointwise_gain(node, sizes)  # it would reorder both on the way in and out
    return NhwcNode(gain, lambda maps: [normalized(node, maps[node.inputs[0]], 3)])


def _concat(node: ir.Node, _: MapSizes) -> NhwcNode | None:
    if node.attributes.get_int("axis") != 1 or not all(map(is_map, node.inputs)):
        return None
    return NhwcNode(0, lambda maps: [op.Concat(*(maps[value] for value in node.inputs), axis=3)])


def _split(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if node.attributes.get_int("axis") != 1:
        return None
    lengths = [part.fixed(1) for part in node.outputs if is_map(part)]
    return NhwcNode(
        _pointwise_gain(node, sizes), lambda maps: split(maps[operand(node)], lengths, 3)
    )


def _max_pool(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    pool = window_of(node, "MaxPool")
    if pool is None or max(pool.dilations) > 1 or max(pool.kernel) > 3:
        return None
    source = node.inputs[0]

    def build(maps: NhwcMaps) -> list[Tensor]:
        x = maps[source]
        pixels, finish = maps.tiled.get(source) or (PixelTable.of(x), lambda y: y)
        # Repeating the edge changes no maximum, so it stands in for the padding.
        rows, columns = (
            [_clamp(corner + (tap - pool.pads[axis]), x.dims[axis + 1]) for tap in range(size)]
            for axis, (corner, size) in enumerate(zip(_corners(pool, x), pool.kernel, strict=True))
        )
        return [finish(op.Max(*(pixels.take(row, column) for row in rows for column in columns)))]

    gathered = sizes.values(node.outputs[0]) * pool.kernel[0] * pool.kernel[1]
    # After Winograd's convolution, this stands in for the Gather, and shrinks the passes after it.
    before, passes = private_producer(source), 2
    if before and is_monotonic(before):
        before, passes = private_producer(before.inputs[0]), 3
    spared = (
        passes * sizes.values(source) if (c := Convolution.of(before)) and not c.is_pointwise else 0
    )
    return NhwcNode((spared - 2 * gathered) * cpu().value, build)


def _clamp(at: Positions, size: Dim) -> Positions:
    if isinstance(at, Tensor) or isinstance(size, Tensor):
        return op.Min(op.Max(at, 0), size - 1)
    return np.clip(at, 0, size - 1)


def _resize(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    scales, settings = enlargement(node), sorted(map(str, attributes(node).values()))
    if scales is None or settings != ["asymmetric", "floor", "nearest"]:
        return None
    if any(scale % 1 for scale in scales):
        return None

    def build(maps: NhwcMaps) -> list[Tensor]:
        x = maps[node.inputs[0]]
        pairs = zip(x.dims[1:3], map(int, scales), strict=True)
        return [PixelTable.of(x).take(*(positions(size * scale) // scale for size, scale in pairs))]

    return NhwcNode(-sizes.values(node.outputs[0]) * cpu().value / 2, build)


def _transpose(node: ir.Node, sizes: MapSizes) -> NhwcNode | None:
    if not is_channels_last(node):
        return None
    x = node.inputs[0]
    return NhwcNode(sizes.values(x) * cpu().reorder, lambda maps: [maps[x]])


_BY_OPERATOR: dict[str, Callable[[ir.Node, MapSizes], NhwcNode | None]] = {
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
