"""Sequences, with time as the first axis and the batch as the second."""

import numpy as np

from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    reduce,
    reshape,
    transpose,
)


def lstm(x: Tensor, inward: Array, recurrent: Array, bias: Array) -> Tensor:
    """ONNX's own LSTM from a zero state, for weights in Caffe's gate order: i, f, o, g."""
    size = recurrent.shape[1]
    current().reserve(8, size)
    order = np.arange(4 * size).reshape(4, size)[[0, 2, 1, 3]].ravel()
    biases = np.concatenate([bias[order], np.zeros_like(bias)])
    y = op.LSTM(x, inward[order][None], recurrent[order][None], biases[None], hidden_size=size)
    return op.Squeeze(y, [1]).shaped([*x.dims[:2], size])


def ctc_greedy_decode(
    x: Tensor, blank: int, merge_repeated: bool, inside: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each stream's best labels as [N, T, 1, 1], filled up with -1, and their cost."""
    x.axis(2)
    x = flatten(x, 2)
    steps, streams = x.dims[:2]
    labels, costs = cast(op.ArgMax(x, axis=2, keepdims=0)), -reduce("Max", x, [2], keep=False)
    kept = ~op.Equal(labels, float(blank if blank >= 0 else x.fixed(2) - 1))
    if merge_repeated:
        previous = narrow(concat([expand(-1.0, [1, streams]), labels], 0), 0, 0, steps)
        kept = kept & ~op.Equal(labels, previous)
    if inside is not None:
        kept, costs = kept & inside, costs * cast(inside)
    # Each kept label goes to its rank, and all others to a row 0 that is then cut off.
    ranks = cast(op.CumSum(cast(kept), 0) * cast(kept), INT64)
    table = op.ScatterElements(expand(-1.0, [steps + 1, streams]), ranks, labels, axis=0)
    sequences = reshape(transpose(narrow(table, 0, 1, steps), 1, 0), [streams, steps, 1, 1])
    return sequences, reshape(reduce("Sum", costs, [0]), [streams, 1, 1, 1])
