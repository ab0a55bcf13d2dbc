"""Round a layer's weights to int8, with a step for each filter, and correct its bias."""

from dataclasses import replace

import numpy as np

from ortops.converter.graph import Array
from ortops.converter.passes.precision.int8.operations import Filters

# Without VNNI, x86 adds the products of two neighbouring weights in 16 bits, and saturates. With
# inputs up to 255, a pair that sums to no more than this is safe. That costs far less than the
# usual 7 bits, since a filter's largest weight seldom has a large neighbour.
_PAIR = 128
_CORRELATION = 0.7  # of neighbouring pixels


def round_filters(filters: Filters, means: Array, input_step: float) -> tuple[Filters, Array]:
    """Return filters of int8 weights, and their steps. `means` are those of the input channels."""
    count, channels = filters.weights.shape[:2]
    # [filters, taps, channels], which is the order in which kernels sum them.
    exact = np.ascontiguousarray(filters.weights.reshape(count, channels, -1).swapaxes(1, 2))
    rows, paired = exact.reshape(count, -1), not filters.is_depthwise  # those kernels widen first
    steps = np.abs(rows).max(axis=1) / 127
    if paired:
        steps = np.maximum(steps, np.abs(_pair_sums(rows)).max(axis=1, initial=0) / (_PAIR - 1))
    # The bias becomes an int32 in units of both steps.
    steps = np.maximum(steps, np.abs(filters.bias) / (input_step * 2**29)).astype(np.float32)
    steps[steps == 0] = steps.max() or 1
    levels = _diffused(exact / steps[:, None, None], filters.weights.shape[2:])
    if paired:
        sums = _pair_sums(rows := levels.reshape(count, -1))
        rows[:, 1::2] -= sums - sums.clip(-_PAIR, _PAIR)
    added = levels.sum(axis=1) * steps[:, None] - exact.sum(axis=1)
    weights = levels.astype(np.int8).swapaxes(1, 2).reshape(filters.weights.shape)
    return replace(filters, weights=weights, bias=corrected_bias(filters, added, means)), steps


def corrected_bias(filters: Filters, added: Array, means: Array) -> Array:
    """Take off the bias what rounding, which `added` to each kernel, adds to an average input."""
    errors = added.reshape(filters.groups, len(added) // filters.groups, -1)
    return np.asarray(filters.bias - (errors * means.reshape(filters.groups, 1, -1)).sum(2).ravel())


def _pair_sums(rows: Array) -> Array:
    return np.asarray(rows[:, :-1:2] + rows[:, 1::2])


def _diffused(levels: Array, kernel: tuple[int, ...]) -> Array:
    """Round in place, tap by tap, and let the taps still to come make up for each error.

    Neighbouring pixels are alike, so errors that cancel within a kernel hardly show.
    """
    places = np.argwhere(np.ones(kernel or 1))
    covariance = _CORRELATION ** np.abs(places[:, None] - places).sum(axis=2)
    shares = np.linalg.cholesky(np.linalg.inv(covariance)).T
    for tap, row in enumerate((shares / shares.diagonal()[:, None]).round(3).astype(np.float32)):
        error = levels[:, tap].copy()
        levels[:, tap] = np.rint(error).clip(-127, 127)
        error -= levels[:, tap]
        for later in np.flatnonzero(row)[1:]:
            levels[:, later] -= row[later] * error
    return levels
