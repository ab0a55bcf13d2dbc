"""Choose the layers that run in int8: those where it pays, and that bear it."""

import logging
from collections.abc import Callable
from itertools import groupby

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.passes.precision.int8.weights import is_depthwise, weights_of
from ortops.converter.passes.precision.trials import Spread

log = logging.getLogger("ortops")

# What int8 costs ONNX Runtime on AVX2, counted in the multiply-adds on which it saves as much.
_PER_LAYER = 5e5
_PER_PIXEL = 1000
_PER_DEPTHWISE_VALUE = 60
_PER_ACTIVATED_VALUE = 50  # only Relu and Clip are free; the others take a pass of their own
_PER_CROSSING_VALUE = 85  # between float and int8, which also differ in layout
_PER_WEIGHT = -10  # a quarter of the bytes to read
_STRETCH = 3e6  # the nodes at its two ends
_MARGIN = 0.03  # of the net's work; a closer call might go the other way on another processor

_TRIALS = 12


def paying(
    layers: list[ir.Node], allowed: list[ir.Node], spreads: dict[str, Spread]
) -> list[ir.Node]:
    """Take from each run of allowed layers the stretch that gains most, if it gains.

    Layers with little arithmetic for their maps, as the first ones are, run faster in float.
    If no stretch gains, take the one layer that loses least.
    """
    least, chosen = _MARGIN * sum(products(node, spreads) for node in layers) + _STRETCH, []
    for run in (list(run) for ok, run in groupby(layers, allowed.__contains__) if ok):
        gains = _gains_from(run, spreads)
        chosen += run[int(gains.argmax()) :] if gains.max() > least else []
    return chosen or sorted(allowed, key=lambda node: _gains_from([node], spreads)[0])[-1:]


def _gains_from(run: list[ir.Node], spreads: dict[str, Spread]) -> Array:
    """Return what int8 gains from each layer of a run to its end."""
    sums = np.cumsum([_gain(node, spreads) for node in reversed(run)])[::-1]
    entering = np.array([_size(node.inputs[0], spreads) for node in run])
    return np.asarray(sums - (entering + _size(run[-1].outputs[0], spreads)) * _PER_CROSSING_VALUE)


def _size(value: ir.Value | None, spreads: dict[str, Spread]) -> float:
    return spreads[str(value and value.name)].size


def products(node: ir.Node, spreads: dict[str, Spread]) -> float:
    return float(weights_of(node)[0].size * _size(node.outputs[0], spreads))


def _gain(node: ir.Node, spreads: dict[str, Spread]) -> float:
    weights, values = weights_of(node), _size(node.outputs[0], spreads)
    cost = _PER_LAYER + _PER_PIXEL * values / len(weights) + _PER_WEIGHT * weights.size
    if is_depthwise(node):
        cost += _PER_DEPTHWISE_VALUE * values
    if any(reader.op_type in ("LeakyRelu", "PRelu", "Sigmoid") for reader in node.successors()):
        cost += _PER_ACTIVATED_VALUE * values
    # The fast kernels take channels in fours, so a picture's three gain nothing.
    return (products(node, spreads) if weights.shape[1] > 3 else 0) - cost


def bearing(
    layers: list[ir.Node],
    worth: Callable[[ir.Node], float],
    noise: Callable[[list[ir.Node]], float],
    tolerance: float,
) -> list[ir.Node]:
    """Leave out runs of layers, most noise for least worth first, until the rest are tolerable.

    Runs, since each change between float and int8 costs time, and so does each trial.
    """
    if not layers or noise(layers) <= tolerance:
        return layers
    count, runs = min(_TRIALS, len(layers)), []
    for index in range(count):
        log.info("Finding the sensitive layers: %d of %d", index + 1, count)
        run = layers[index * len(layers) // count : (index + 1) * len(layers) // count]
        if (own := noise(run)) <= tolerance:
            runs.append((run, own**2))  # independent noises add up as squares
    runs.sort(key=lambda pair: pair[1] / sum(map(worth, pair[0])))
    while len(runs) > 1:
        chosen = sorted((node for run, _ in runs for node in run), key=layers.index)
        if sum(square for _, square in runs) <= tolerance**2 and noise(chosen) <= tolerance:
            return chosen
        runs.pop()
    return runs[0][0] if runs else []
