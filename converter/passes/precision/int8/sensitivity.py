"""How much of the noise in each channel reaches the last layers, estimated from the weights.

Independent noises add up as squares, so a filter passes on the sum of its squared weights.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ortops.converter.graph import Array, Tensor
from ortops.converter.passes.precision.int8.operations import (
    UNBOUNDED,
    Operation,
    is_private,
    tensors_of,
)
from ortops.converter.passes.precision.statistics import Observed, Statistics


def sensitivities(operations: Sequence[Operation], seen: Observed) -> dict[Tensor, Array]:
    """Work back from the tensors that leave these operations, where all variation counts as 1."""
    found: dict[Tensor, Array] = {}
    nodes = {node for each in operations for node in each.nodes}
    for x in tensors_of(operations):
        level = 0 if is_private(x, nodes) else 1 / max(seen[x].variances.sum(), 1e-30)
        found[x] = np.full(x.fixed(1), level, float)
    for each in reversed(operations):
        result = found[each.output]
        if each.bounds != UNBOUNDED:
            result = result * _positive_share(seen[each.before_activation])
        for x, passed in zip(each.inputs, _passed_back(each, result, seen), strict=True):
            found[x] += passed
    return found


def _positive_share(seen: Statistics) -> Array:
    """As if the values were spread normally; the curve is a logistic one, which is close."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.85 * seen.means / np.sqrt(seen.variances + 1e-30)))


def _passed_back(each: Operation, result: Array, seen: Observed) -> Iterator[Array]:
    start = 0
    for x in each.inputs:
        channels, passed = x.fixed(1), result
        if filters := each.filters:
            kernels = filters.weights.reshape(
                filters.groups, -1, channels // filters.groups, filters.taps
            )
            squares = np.einsum("gfct,gfct->gfc", kernels, kernels)
            passed = (squares * result.reshape(filters.groups, -1, 1)).sum(axis=1).ravel()
        elif each.kind in ("LeakyRelu", "Mish", "PRelu", "Relu"):
            share = _positive_share(seen[x])
            passed = result * ((1 - share if each.kind == "Mish" else share) + 0.01)
        elif each.kind == "GlobalAveragePool":
            passed = result * seen[each.output].size / seen[x].size
        elif each.kind == "Slice":
            (passed := np.zeros(channels))[each.channels] = result
        elif each.kind == "Concat" and len(result) > channels:
            passed = result[start : (start := start + channels)]
        yield passed if len(passed) == channels else np.full(channels, passed.sum() / channels)
