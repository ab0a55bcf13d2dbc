"""lmb-freiburg/flownet2, of FlowNet and DispNet: the layers of its deploy files."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks import activations
from ortops.converter.frontends.blocks.matching import correlate, warp
from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.blocks.resampling import (
    bilinear,
    interpolate_at,
)
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    maximum,
    nchw,
    reduce,
    transpose,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

flownet = caffe_layer.dialect("flownet")

Comparison = Enum("Comparison", "MULTIPLY", start=0)
Filling = Enum("Filling", "ZERO NOT_A_NUMBER")
Kernel = Enum("Kernel", "NEAREST LINEAR CUBIC")
Operation = Enum("Operation", {"ADD": 1, "SUBTRACT": 4})


@dataclass(frozen=True)
class _Correlation:
    kernel_size: Count | None = None
    max_displacement: Amount | None = None
    pad: Amount = 0
    stride_1: Count = 1
    stride_2: Count = 1
    single_direction: int = 0
    do_abs: Unsupported = False
    correlation_type: Comparison = Comparison.MULTIPLY

    def apply(self, x: Tensor, y: Tensor, vertical: bool) -> Tensor:
        if self.max_displacement is None or not (self.kernel_size or 0) % 2:
            raise ConversionError("it needs a max_displacement and an odd kernel_size")
        reach, side = self.max_displacement // self.stride_2, self.single_direction
        limits.check_parts(2 * reach + 1, "displacements along an axis")
        steps = range(-reach, reach + 1)
        if side and not vertical:  # to the left, the fork starts one step out
            steps = range(reach + 1) if side > 0 else range(-reach - 1, 0)
        columns = [step * self.stride_2 for step in steps]
        margin = self.max_displacement - self.pad
        costs = correlate(x, y, columns if vertical else [0], columns, [margin * vertical, margin])
        window = Window.square(self.kernel_size or 1, self.stride_1)
        return costs if window == Window.square(1) else average_pool(costs, window)


@flownet("Correlation")
def correlation(x: Tensor, y: Tensor, *, fields: _Correlation) -> Tensor:
    return fields.apply(x, y, vertical=True)


@flownet("Correlation1D", params="correlation_param")
def correlation_along_rows(x: Tensor, y: Tensor, *, fields: _Correlation) -> Tensor:
    return fields.apply(x, y, vertical=False)


@flownet("FlowWarp")
def flow_warp(x: Tensor, flow: Tensor, *, fill_value: Filling = Filling.ZERO) -> Tensor:
    return warp(x, flow, 1.0, 0.0 if fill_value is Filling.ZERO else math.nan)


@flownet("ChannelNorm")
def channel_norm(x: Tensor) -> Tensor:
    return op.Sqrt(reduce("Sum", x * x, [x.axis(1)]))


@flownet("NegReLU", params="relu_param")
def negative_relu(x: Tensor, *, negative_slope: float = 0.0) -> Tensor:
    return -activations.leaky(-x, negative_slope)


@flownet("Accum")
def accumulate(
    first: Tensor,
    *others: Tensor,
    top_height: Amount = 0,
    top_width: Amount = 0,
    size_divisible_by: Count | None = None,
    have_reference: bool = False,
) -> Tensor:
    """Join maps along their channels, each enlarged to the size of the largest."""
    maps = [first, *others]
    sizes = [functools.reduce(maximum, (nchw(x)[axis] for x in maps)) for axis in (2, 3)]
    if have_reference:
        sizes = list(maps.pop().dims[2:])
    elif size_divisible_by or (top_height and top_width):
        height, width = (max(x.fixed(axis) for x in maps) for axis in (2, 3))
        if size_divisible_by:
            top_height, top_width = (n + -n % size_divisible_by for n in (height, width))
        sizes = [top_height, top_width] if top_height > height and top_width > width else sizes
    return concat([bilinear(x, *sizes, align_corners=True) for x in maps], 1)


@flownet("Resample")
def resample(
    x: Tensor,
    like: Tensor | None = None,
    *,
    type: Kernel = Kernel.LINEAR,
    height: Count | None = None,
    width: Count | None = None,
    antialias: bool = True,
    factor: float = 1.0,  # the fork does not read it
) -> Tensor:
    if like is None and not (height and width):
        raise ConversionError("it needs height and width, or a second bottom")
    sizes = nchw(like)[2:] if like is not None else (height or 0, width or 0)
    ratios = [cast([old]) / cast([new]) for old, new in zip(nchw(x)[2:], sizes, strict=True)]
    smooths = cast(op.Max(*ratios) > 1) * float(antialias)
    for axis, size, ratio, other in zip((2, 3), sizes, ratios, ratios[::-1], strict=True):
        places = cast(arange(size)) * ratio + other / 2 - 0.5  # the fork mixes the two ratios up
        if type is Kernel.NEAREST:
            nearest = op.Min(op.Relu(op.Floor(places + 0.5)), cast([x.dims[axis] - 1]))
            x = op.Gather(x, cast(nearest, INT64), axis=axis)
            continue
        distances = abs(unsqueeze(places, 1) - cast(arange(x.dims[axis])))
        weights = _kernel(type, distances / (smooths * (ratio - 1) + 1))
        x = _weighted_means(x, axis, weights)
    return x


@flownet("Downsample")
def downsample(
    x: Tensor, like: Tensor | None = None, *, top_height: Amount = 0, top_width: Amount = 0
) -> Tensor:
    """A triangle filter between aligned corners."""
    for axis, size in enumerate((top_height, top_width) if like is None else nchw(like)[2:], 2):
        require(size, 2, "it needs a top_height and top_width, or a second bottom, of 2 or more")
        step = cast([nchw(x)[axis] - 1]) / cast([size - 1])
        distances = abs(unsqueeze(cast(arange(size)) * step, 1) - cast(arange(x.dims[axis])))
        x = _weighted_means(x, axis, op.Relu(1 - distances / step))
    return x


def _weighted_means(x: Tensor, axis: int, weights: Tensor) -> Tensor:
    totals = reduce("Sum", weights, [1])
    weights = weights / op.Where(op.Equal(totals, 0.0), 1.0, totals)
    return op.MatMul(weights, x) if axis == 2 else op.MatMul(x, transpose(weights, 1, 0))


def _kernel(kind: Kernel, d: Tensor) -> Tensor:
    if kind is Kernel.LINEAR:
        return op.Relu(1 - d)
    far = (d * (d * (2.5 - d * 0.5) - 4) + 2) * cast(d < 2)
    return op.Where(d > 1, far, d * d * (d * 1.5 - 2.5) + 1)


@flownet("Mean")
def mean(
    *bottoms: Tensor,
    operation: Operation,
    value: Sequence[float],
    mean_scale: float = 1.0,
    input_scale: float = 1.0,
    output_scale: float = 1.0,
) -> list[Tensor]:
    shift = np.array(value) * mean_scale * output_scale * (1 if operation is Operation.ADD else -1)
    return [
        x * (input_scale * output_scale) + np.resize(shift, x.fixed(1))[:, None, None]
        for x in bottoms
    ]


@flownet(
    "DataAugmentation",
    params="augmentation_param",
    ignore="augment_during_test max_multiplier chromatic_eigvec",
)
def subtract_mean(
    layer: LayerContext,
    x: Tensor,
    *,
    crop_height: Count | None = None,
    crop_width: Count | None = None,
    recompute_mean: Amount = 0,
    mean_per_pixel: bool = True,
    mean: Sequence[float] = (),
) -> Tensor:
    """Without random fields, it takes the centre and subtracts the mean that training found."""
    channels = x.fixed(1)
    for axis, length in ((2, crop_height), (3, crop_width)) if crop_height and crop_width else ():
        size = nchw(x)[axis]
        require(size, length, f"its input {x.shape} is smaller than its crop")
        places = cast(arange(length)) + cast([size - length]) / 2
        x = interpolate_at(x, axis, op.Min(places, cast([size]) - 1.05))  # the fork's margin
    blobs = [layer.weights(*shape) for shape in layer.stored_shapes]
    if not recompute_mean:
        return x - np.array(mean)[:, None, None] if len(mean) == 3 and not mean_per_pixel else x
    calls, picture, averages = blobs or [layer.weights(n) for n in (1, channels, channels)]
    if not mean_per_pixel or picture.shape[-2:] != x.sizes[2:]:
        averages = picture.reshape(channels, -1).mean(1) if mean_per_pixel else averages
        picture = averages.reshape(channels, 1, 1)
    if (count := int(calls.item()) + 1) > recompute_mean:
        return x - picture
    # The mean is still being gathered, and the fork has not restored that of each channel.
    own = reduce("Mean", x, [0] if mean_per_pixel else [0, 2, 3])
    return x - (own + picture * ((count - 1) * mean_per_pixel)) / count
