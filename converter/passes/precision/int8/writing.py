"""Write operations between QuantizeLinear and DequantizeLinear, which runtimes fuse into them.

The usual form has uint8 tensors, and is shaped for ONNX Runtime's kernels. The symmetric form has
int8 tensors without zero points, float32 biases, and the net's own shapes and activations.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, building, op
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import constant, prune, work_on
from ortops.converter.graph.shapes import flatten, narrow, reshape, transpose
from ortops.converter.passes.precision.int8 import stems
from ortops.converter.passes.precision.int8.operations import Filters, Operation
from ortops.converter.passes.precision.int8.padding import padded_widths
from ortops.converter.passes.precision.int8.ranges import Grid, choose_grids
from ortops.converter.passes.precision.int8.rounding import corrected_bias, round_filters
from ortops.converter.passes.precision.statistics import Observed
from ortops.converter.passes.precision.storage import to_bytes

# Mish(x) is x * Sigmoid(slope * x + offset) to within 0.008, with a slope for each sign of x.
_GATE_SLOPES, _GATE_OFFSET = (1.088, 1.628), 0.257


def quantize(
    twin: ir.Model, operations: Sequence[Operation], seen: Observed, *, symmetric: bool
) -> None:
    """Make the operations run on integers in `twin`, a clone of the model that they are from."""
    if operations:
        with building(twin.graph):
            _Writer(twin.graph, operations, seen, symmetric).write()
    prune(twin)
    twin.graph.sort()


def store_in_bytes(twin: ir.Model, layers: Sequence[Operation], seen: Observed) -> None:
    """Round the weights of layers that stay float32 to what int8 can store."""
    values = values_by_name(twin.graph)
    with building(twin.graph) as builder:
        for each in layers:
            node, filters = values[str(each.nodes[0].outputs[0].name)].producer(), each.filters
            assert node and filters
            work_on(node)
            rounded = to_bytes(filters.weights)
            added = (rounded - filters.weights).reshape(*rounded.shape[:2], -1).sum(axis=2)
            bias = corrected_bias(filters, added, seen[each.inputs[0]].means)
            node.resize_inputs(3)
            node.replace_input_with(1, builder.constant(rounded))
            node.replace_input_with(2, builder.constant(bias))


def _quantize(x: Tensor, grid: Grid) -> Tensor:
    return op.QuantizeLinear(x, grid.step, grid.zero)


def _dequantize(x: Tensor, grid: Grid, times: float = 1.0) -> Tensor:
    return op.DequantizeLinear(x, np.float32(grid.step * times), grid.zero)


def _scaled(x: Tensor, factors: Array) -> Tensor:
    return x if (factors == 1).all() else x * factors.reshape(-1, *[1] * (x.rank - 2))


def _grown(array: Array, *sizes: int) -> Array:
    more = [(0, size - own) for size, own in zip(sizes, array.shape, strict=False)]
    return np.pad(array, more + [(0, 0)] * (array.ndim - len(sizes))) if np.any(more) else array


class _Writer:
    def __init__(
        self, graph: ir.Graph, operations: Sequence[Operation], seen: Observed, symmetric: bool
    ) -> None:
        self.operations, self.seen, self.symmetric = operations, seen, symmetric
        self.grids = choose_grids(operations, seen, symmetric=symmetric)
        self.widths = (
            {x: x.fixed(1) for x in self.grids} if symmetric else padded_widths(operations)
        )
        self.floats = values_by_name(graph)
        self.integers: dict[Tensor, Tensor] = {}

    def write(self) -> None:
        read = {x for each in self.operations for x in each.inputs}
        results = {}
        for each in self.operations:
            work_on(each.nodes[0])
            y, grid = each.output, self.grids[each.output]
            if each.can_give_floats and y not in read:
                results[y] = self.product(each)
                continue
            self.integers[y] = self.convolution(each) if each.filters else self.other(each)
            assert y.shape is not None
            self.integers[y].shape = ir.Shape([y.shape[0], self.widths[y], *y.shape[2:]])
            unpadded = self.integer(y, y.fixed(1))
            results[y] = _scaled(_dequantize(unpadded, grid), 1 / grid.gains)
            for value in (y, each.before_activation):  # a size needs no float32 values
                for reader in self.floats[str(value.name)].consumers():
                    if reader.op_type == "Shape":
                        reader.replace_input_with(0, unpadded)
        for y, new in results.items():  # pruning leaves those that a float32 node reads
            old = self.floats[str(y.name)]
            old.replace_all_uses_with(new, replace_graph_outputs=True)
            old.name, new.name, new.shape = new.name, old.name, y.shape

    def integer(self, x: Tensor, width: int | None = None) -> Tensor:
        """Return a tensor's integers, with its usual padding or with this many channels."""
        if x not in self.integers:
            self.integers[x] = self.entering(self.floats[str(x.name)], self.grids[x])
        found, width = self.integers[x], width or self.widths[x]
        if (more := width - found.fixed(1)) > 0:
            return op.Pad(found, [0] * (x.rank + 1) + [more] + [0] * (x.rank - 2))
        return narrow(found, 1, 0, width)

    def entering(self, x: Tensor, grid: Grid) -> Tensor:
        """Quantize a map as rows of pixels: ONNX Runtime is slow to transpose or pool in NCHW.

        The Mul stays even if it is by one, or the runtime would move the rounding back up.
        """
        if self.symmetric or x.rank != 4 or x.fixed(1) <= 4:
            return _quantize(_scaled(x, grid.gains), grid)
        pixels = transpose(x, 0, 2, 3, 1)
        rows = flatten(flatten(pixels, 2), 0, 2) if x.sizes[3] else flatten(pixels, 0, 3)
        rows = _quantize(rows * np.tile(grid.gains, x.sizes[3] or 1), grid)
        return transpose(reshape(rows, pixels.dims), 0, 3, 1, 2)

    def real(self, x: Tensor) -> Tensor:
        return _dequantize(self.integer(x), self.grids[x])

    def activated(self, each: Operation, y: Tensor) -> Tensor:
        if each.bounds[0] < 0:
            return y
        return op.Relu(y) if math.isinf(each.bounds[1]) else op.Clip(y, *map(float, each.bounds))

    def rounded(self, each: Operation, y: Tensor) -> Tensor:
        """uint8 needs no fused activation: its range ends where that would clip."""
        return _quantize(self.activated(each, y) if self.symmetric else y, self.grids[each.output])

    def equalized(self, each: Operation, gains: Array) -> Filters:
        """Return the filters that read the input's gains, and write these."""
        filters = each.filters
        assert filters
        source = self.grids[each.inputs[0]].gains.astype(np.float32)
        weights = filters.weights.reshape(filters.groups, -1, *filters.weights.shape[1:])
        ones = [1] * (weights.ndim - 3)
        weights = weights / source.reshape(filters.groups, 1, -1, *ones)
        weights *= gains.astype(np.float32).reshape(filters.groups, -1, 1, *ones)
        return replace(
            filters, weights=weights.reshape(filters.weights.shape), bias=filters.bias * gains
        )

    def sums(self, x: Tensor, integers: Tensor, filters: Filters, repeats: int = 1) -> Tensor:
        """Apply filters to the integers of x, whose channels may be padded or repeated."""
        grid, channels = self.grids[x], integers.fixed(1)
        means = _grown(np.tile(self.seen[x].means * grid.gains, repeats), channels)
        filters, steps = round_filters(filters, means, float(grid.step))
        weights = op.DequantizeLinear(filters.weights, steps, np.zeros_like(steps, np.int8), axis=0)
        bias: Array | Tensor = filters.bias
        if not self.symmetric:
            units = steps * grid.step
            bias = op.DequantizeLinear(
                np.rint(filters.bias / units).astype(np.int32), units, axis=0
            )
        operands = _dequantize(integers, grid), weights, bias
        if filters.window is None:
            return op.Gemm(*operands, transB=1)
        return op.Conv(*operands, group=filters.groups, **filters.window.attributes)

    def convolution(self, each: Operation) -> Tensor:
        [x], width = each.inputs, self.widths[each.output]
        filters = self.equalized(each, self.grids[each.output].gains)
        groups = width if filters.is_depthwise else filters.groups
        filters = replace(
            filters,
            weights=_grown(filters.weights, width),
            bias=_grown(filters.bias, width),
            groups=groups,
        )
        if not self.symmetric and (folded := stems.folded(filters, x)):
            integers = stems.regrouped(self.integer(x, x.fixed(1)), x.fixed(1) * stems.FOLD)
            return stems.regrouped(
                self.rounded(each, self.sums(x, integers, folded, stems.FOLD)), width
            )
        filters = replace(filters, weights=_grown(filters.weights, width, self.widths[x] // groups))
        return self.rounded(each, self.sums(x, self.integer(x), filters))

    def product(self, each: Operation) -> Tensor:
        """Give float32 sums. ONNX Runtime does so only for a Gemm, so pixels become its rows."""
        [x], count = each.inputs, each.output.fixed(1)
        filters = self.equalized(each, np.ones(count))
        if self.symmetric or filters.window is None:
            return self.activated(each, self.sums(x, self.integer(x), filters))
        pixels = transpose(self.integer(x), 0, 2, 3, 1)
        matrix = Filters(_grown(filters.weights[:, :, 0, 0], count, self.widths[x]), filters.bias)
        y = self.activated(each, self.sums(x, flatten(pixels, 0, 3), matrix))
        return transpose(reshape(y, [*pixels.dims[:3], count]), 0, 3, 1, 2)

    def other(self, each: Operation) -> Tensor:
        node, x, grid = each.nodes[0], each.inputs[0], self.grids[each.output]
        if each.kind == "Slice":
            y = narrow(self.real(x), 1, each.channels.start, each.output.fixed(1))
        elif each.kind == "Mish":
            y = self.real(x) * self.gate(x)
        elif each.kind in ("LeakyRelu", "Relu") and not self.symmetric:
            y = self.bent(x, node.attributes.get_float("alpha", 0.01 * (each.kind != "Relu")), 1)
        elif (
            each.kind == "Concat"
            and not self.symmetric
            and all(
                (self.grids[x].step, self.grids[x].zero) == (grid.step, grid.zero)
                for x in each.inputs
            )
        ):
            return copy(node, *map(self.integer, each.inputs))  # thrice as fast as QLinearConcat
        else:
            rest = map(constant, node.inputs[len(each.inputs) :])
            y = copy(node, *map(self.real, each.inputs), *rest)
            if each.kind == "Concat" and self.symmetric:
                y = op.LeakyRelu(y, alpha=1.0)  # or OpenVINO joins the signed integers, wrongly
        return self.rounded(each, y)

    def bent(self, x: Tensor, below: float, above: float) -> Tensor:
        """Apply two slopes. Two vector kernels beat QLinearLeakyRelu, which is a table lookup."""
        integers, grid = self.integer(x), self.grids[x]
        if not 0 < below < above:
            return op.LeakyRelu(self.real(x), alpha=below)
        positive = op.Clip(integers, grid.zero)
        return _dequantize(positive, grid, above - below) + _dequantize(integers, grid, below)

    def gate(self, x: Tensor) -> Tensor:
        """Mish's tanh(softplus(x)). On uint8, the offset is added by way of a zero point."""
        if self.symmetric:
            return op.Tanh(op.Softplus(self.real(x)))
        step, unit, zero = np.float32(_GATE_OFFSET / 5), np.float32(1 / 255), np.uint8(0)
        logits = op.QuantizeLinear(self.bent(x, *_GATE_SLOPES), step, np.uint8(133))
        gate = op.Sigmoid(op.DequantizeLinear(logits, step, np.uint8(133 - 5)))
        return op.DequantizeLinear(op.QuantizeLinear(gate, unit, zero), unit, zero)
