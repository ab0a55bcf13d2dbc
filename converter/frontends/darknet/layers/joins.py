"""Sections that read earlier layers."""

import functools
import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks.convolution import (
    per_group,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.graph import Dim, Tensor, current
from ortops.converter.graph.checks import require_equal, require_same_axis, size_of
from ortops.converter.graph.shapes import (
    check_joinable,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    pad,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError


@darknet_layer("route")
def route(first: Tensor, *others: Tensor, groups: Count = 1, group_id: Amount = 0) -> Tensor:
    if group_id >= groups:
        raise ConversionError(f"group_id={group_id} must be less than groups={groups}")
    sources = [first, *others]
    if any(x.rank != 2 for x in sources):
        sources = [as_map(x) for x in sources]
    if groups > 1:
        limits.check_parts(groups, "groups")
        sources = [split(x, [per_group(x.fixed(1), groups)] * groups, 1)[group_id] for x in sources]
    return concat(sources, 1)


def _spread(x: Tensor, step: Dim) -> Tensor:
    """Put each pixel at the corner of a block of zeros."""
    batch, channels, height, width = nchw(x)
    blocks = pad(unsqueeze(x, 3, 5), [0, 0, 0], [step - 1, 0, step - 1])
    return reshape(blocks, [batch, channels, height * step, width * step])


def _fitted(source: Tensor, like: Tensor, own: Sequence[int], wanted: Sequence[int]) -> Tensor:
    """Bring a source to the shape of `like`, given both shapes at the declared size."""
    problem = f"the shapes {source.shape} and {like.shape} do not join"
    if own[1:] == wanted[1:]:
        for axis in (2, 3):
            require_same_axis(like, source, axis, problem)
    else:
        for one, other in ((source.dims, like.dims), (like.dims, source.dims)):
            require_equal(one[2] // other[2], one[3] // other[3], problem)
        if own[2] >= wanted[2]:
            step = source.dims[3] // like.dims[3]
            for axis in (2, 3):
                source = narrow(source, axis, 0, like.dims[axis], step)
        else:
            source = _spread(source, like.dims[3] // source.dims[3])
            spare = [like.dims[axis] - source.dims[axis] for axis in (2, 3)]
            source = pad(source, [0, 0], spare).shaped([*source.dims[:2], *like.dims[2:]])
    shared = min(own[0], wanted[0])
    return pad(narrow(source, 1, 0, shared), [0, 0, 0], [wanted[0] - shared, 0, 0])


@darknet_layer("shortcut")
def shortcut(
    layer: LayerContext,
    x: Tensor,
    first: Tensor,
    *others: Tensor,
    activation: Activation = "linear",
    alpha: float = 1.0,
    beta: float = 1.0,
    weights_type: Literal["none", "per_feature", "per_layer", "per_channel"] = "none",
    weights_normalization: Literal["none", "relu", "avg_relu", "softmax"] = "none",
) -> Tensor:
    flat, x = x.rank == 2, as_map(x)
    sources = [as_map(source) for source in (first, *others)]
    if all(source.dims[2:] == x.dims[2:] for source in sources):
        wanted, *shapes = ([each.fixed(1)] for each in (x, *sources))
    else:
        wanted, *shapes = ([*layer.declared_sizes(i), 1, 1][:3] for i in range(1 + len(sources)))
    terms = [_fitted(s, x, own, wanted) * beta for s, own in zip(sources, shapes, strict=True)]
    if alpha != 1:  # it scales only the values that the source reaches
        x = x * (_fitted(expand(alpha - 1, sources[0].dims), x, shapes[0], wanted) + 1)
    terms.insert(0, x)
    if weights_type != "none":
        shape = (len(terms), x.fixed(1) if weights_type == "per_channel" else 1)
        current().reserve(*shape)
        factors = layer.weights(*shape)
        if weights_normalization != "none":
            softmax = weights_normalization == "softmax"
            factors = np.exp(factors - factors.max(0)) if softmax else np.maximum(factors, 0.001)
            factors = factors / (factors.sum(0) + 1e-4)
        terms = [term * f[:, None, None] for term, f in zip(terms, factors, strict=True)]
    y = ACTIVATIONS[activation](functools.reduce(operator.add, terms))
    return flatten(y) if flat else y


@darknet_layer("sam")
def spatial_attention(gate: Tensor, x: Tensor, *, activation: Activation = "linear") -> Tensor:
    check_joinable([gate, x])
    return ACTIVATIONS[activation](x * gate)


@darknet_layer("scale_channels")
def scale_channels(
    gate: Tensor, x: Tensor, *, scale_wh: bool = False, activation: Activation = "linear"
) -> Tensor:
    gate, x = as_map(gate), as_map(x)
    problem = f"the gate {gate.shape} and the source {x.shape} do not join"
    for axis in (1, 2, 3):
        require_equal(
            size_of(gate, axis), size_of(x, axis) if scale_wh == (axis > 1) else 1, problem
        )
    return ACTIVATIONS[activation](x * gate)
