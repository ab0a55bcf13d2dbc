"""Equalization across layers: a faint channel is made louder, so that it gets more of the levels.

An integer tensor has one step for all its channels. The filters that write a channel can scale it
at no cost, and those that read it scale it back. That is free too if they are depthwise; other
filters pay with their own precision, so there the channel goes only half the way.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ortops.converter.graph import Array, Tensor
from ortops.converter.passes.precision.int8.operations import HOMOGENEOUS, Operation, tensors_of
from ortops.converter.passes.precision.statistics import Observed

_FAINTEST = 1 / 64  # of the loudest channel; none is raised further


def equalize(operations: Sequence[Operation], seen: Observed) -> dict[Tensor, Array]:
    """Return, for each tensor, the factor by which each of its channels is stored larger."""
    classes = _channel_classes(operations)
    peaks = {x: seen[x].peaks for x in classes}
    for each in operations:
        # A channel that the samples hardly woke may be loud on other pictures. How widely it
        # varied before its activation tells it from one that is faint by nature.
        before = seen[each.before_activation]
        peaks[each.output] += (before.highs.max(axis=0) - before.lows.min(axis=0)) / 2
    for each in operations:
        if each.kind == "Concat" and each.output.fixed(1) == sum(x.fixed(1) for x in each.inputs):
            peaks[each.output] = np.concatenate([peaks[x] for x in each.inputs])
    count = 1 + max(int(ids.max()) for ids in classes.values())
    levels, powers = np.full(count, _FAINTEST), np.ones(count)
    joined = {x: each.output for each in operations if each.kind == "Concat" for x in each.inputs}
    for x, ids in classes.items():
        np.maximum.at(levels, ids, peaks[x] / max(peaks[joined.get(x, x)].max(), 1e-30))
    for each in operations:
        if each.filters and not each.filters.is_depthwise:
            powers[classes[each.inputs[0]]] = 0.5
    powers[0] = 0
    gains = {x: (levels**-powers)[ids] for x, ids in classes.items()}
    # A Mish reads the negative of its argument.
    return gains | {x: -gains[x] for each in operations if each.kind == "Mish" for x in each.inputs}


def _channel_classes(operations: Sequence[Operation]) -> dict[Tensor, Array]:
    """Number the channels alike that must share a factor. Those of class 0 can have none."""
    ids: dict[Tensor, Array] = {}
    count = 1
    for x in tensors_of(operations):
        ids[x] = np.arange(count, count := count + x.fixed(1))
    pairs = [np.broadcast_arrays(*pair) for each in operations for pair in _ties(each, ids)]
    written = {each.output for each in operations}  # a picture's colours are alike already
    pairs += [(own, 0 * own) for x, own in ids.items() if x not in written and len(own) <= 4]
    labels = np.arange(count)
    left, right = np.concatenate([np.zeros((2, 1), int), *pairs], axis=1)
    while (labels[left] != labels[right]).any():  # connected components, by label propagation
        least = np.minimum(labels[left], labels[right])
        np.minimum.at(labels, left, least)
        np.minimum.at(labels, right, least)
        labels = labels[labels]
    return {x: labels[own] for x, own in ids.items()}


def _ties(each: Operation, ids: Mapping[Tensor, Array]) -> Iterator[tuple[Array, Array | int]]:
    inputs, output = [ids[x] for x in each.inputs], ids[each.output]
    if each.bounds[1] < math.inf:
        yield output, 0
    if each.kind in (*HOMOGENEOUS, "MaxPool", "Resize", "Slice"):
        yield from ((output, own[each.channels]) for own in inputs)
    elif each.kind == "Concat" and each.nodes[0].attributes.get_int("axis") == 1:
        yield output, np.concatenate(inputs)
    elif each.kind == "Flatten" and each.nodes[0].attributes.get_int("axis", 1) == 1:
        yield output, inputs[0].repeat(len(output) // len(inputs[0]))
    elif each.kind != "Filters":
        yield from ((own, 0) for own in (*inputs, output))
