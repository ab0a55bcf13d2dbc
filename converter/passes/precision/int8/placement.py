"""Choose the operations that run on integers: a minimum cut between their gains and the borders.

Costs are ONNX Runtime's, in nanoseconds on two cores with VNNI. They are constants, so that the
choice does not depend on the machine that converts.
"""

import math
from collections.abc import Mapping, Sequence

from ortops.converter.graph import Tensor
from ortops.converter.passes.cpu.minimum_cut import best_subset
from ortops.converter.passes.precision.int8.operations import (
    Filters,
    Operation,
    is_private,
    tensors_of,
)
from ortops.converter.passes.precision.int8.padding import padded_widths
from ortops.converter.passes.precision.int8.stems import folded
from ortops.converter.passes.precision.statistics import Observed

_NODE = 1500  # starting a kernel
_CROSSING = 0.4  # for each value between float32 and integers, which also differ in layout
_MARGIN = 1.1  # on the cost of integers: a close call is not worth any drift
# For each value of the result, in float32 and on integers. Float convolutions fuse the free ones.
_PER_VALUE = {
    "Add": (0.0, 0.06),
    "Concat": (0.15, 0.05),
    "GlobalAveragePool": (0.0, 0.0),
    "LeakyRelu": (0.0, 0.085),
    "MaxPool": (0.3, 0.2),
    "Mish": (0.7, 0.33),
    "Mul": (0.15, 0.1),
    "PRelu": (0.3, 0.6),
    "Relu": (0.1, 0.02),
    "Resize": (0.25, 0.65),
    "Sigmoid": (0.15, 0.15),
    "Slice": (0.2, 0.08),
    **dict.fromkeys(["Flatten", "Reshape", "Transpose"], (0.3, 0.3)),
}
_OTHERS = (0.2, 0.8)


class Placement:
    def __init__(self, operations: Sequence[Operation], seen: Observed, *, portable: bool) -> None:
        """With `portable` the runtime is unknown, and is taken to gain on every operation."""
        self.operations, widths = operations, padded_widths(operations)
        self.gains: dict[Operation, float] = {}
        self.users: dict[Tensor, list[Operation]] = {}
        for each in operations:
            floats, integers = _costs(each, seen[each.output].size, widths)
            self.gains[each] = floats if portable else floats - _MARGIN * integers
            for x in each.tensors:
                self.users.setdefault(x, []).append(each)
        self.borders: list[tuple[Sequence[Operation | None], float]] = []
        for x, users in self.users.items():
            if len(users) == 1 and users[0].output is x and users[0].can_give_floats:
                continue
            nodes = {node for each in users for node in each.nodes}
            inside = is_private(x, nodes) and x.producer() in nodes
            is_ragged = x.rank == 4 and x.fixed(1) > 4 and x.fixed(1) % 8 > 0
            price = 1 if portable else 3 * _NODE + (_CROSSING + 2 * is_ragged) * seen[x].size
            self.borders.append((users if inside else [*users, None], price))

    def choose(self, penalties: Mapping[Tensor, float] = {}) -> list[Operation]:
        """A penalty is paid if any operation uses its tensor as integers."""
        rounded = [([*self.users[x], None], price) for x, price in penalties.items()]
        # Penalties scatter the choice, and scattered borders also break up the float32 layout.
        borders = [(group, price * (2 if penalties else 1)) for group, price in self.borders]
        chosen = best_subset(self.gains, [*borders, *rounded])
        return [each for each in self.operations if each in chosen]

    def within(self, noises: Mapping[Tensor, float], budget: float) -> list[Operation]:
        """Give up the least time that keeps the noise within the budget: bisect its price."""
        worth = sum(gain for gain in self.gains.values() if gain > 0) / max(budget, 1e-9)
        low, high, best = worth * 1e-6, worth * 2, list[Operation]()
        for _ in range(12):
            price = math.sqrt(low * high)
            chosen = self.choose({x: price * noises.get(x, budget) for x in self.users})
            if sum(noises.get(x, budget) for x in tensors_of(chosen)) <= budget:
                high, best = price, chosen
            else:
                low = price
        return best


def _costs(each: Operation, size: float, widths: Mapping[Tensor, int]) -> tuple[float, float]:
    """Return the time in float32, and on integers."""
    if (filters := each.filters) is None:
        floats, integers = _PER_VALUE.get(each.kind, _OTHERS)
        kernels = {"LeakyRelu": 2, "Mish": 4}.get(each.kind, 1)
        integers += 8 / each.output.fixed(1) * (each.kind == "MaxPool")  # for each pixel
        return floats * size + _NODE * bool(floats), integers * size + _NODE * kernels
    [x], count, weights = each.inputs, len(filters.weights), filters.weights.size
    floats = size / count * _float_pixel(filters)
    if wide := folded(filters, x):
        writes, reads = wide.weights.shape[:2]
        integers = size / writes * _integer_pixel(wide, reads, writes)
    else:
        integers = size / count * _integer_pixel(filters, widths[x], widths[each.output])
        integers += 12 * size / count * (x.fixed(1) < 4)  # padding and transposing a picture
    # Weights are read from memory, which is what an inner product waits for.
    return _NODE + floats + 0.05 * weights, _NODE + integers + 0.013 * weights


def _float_pixel(filters: Filters) -> float:
    count, channels = map(int, filters.weights.shape[:2])
    writes, taps = math.ceil(count / 16) * 16, filters.taps
    if filters.is_depthwise:
        return writes * (0.1 + 0.012 * taps)
    return writes * (channels * taps / (150 if writes == 16 else 230) + 0.08) + 0.1 * channels


def _integer_pixel(filters: Filters, reads: int, writes: int) -> float:
    taps = filters.taps
    if filters.is_depthwise:
        return taps * (0.5 + 0.015 * writes) * (2 if writes % 16 else 1) + 0.03 * writes
    products = writes * taps * reads / filters.groups
    if filters.groups > 1 or reads % 4 or (filters.window and writes % 8):  # by way of im2col
        return filters.groups * (3 + 1.2 * taps) + products / 600
    return 1.5 + 0.35 * taps + 0.03 * writes + products / 850
