"""unsky/Deformable-ConvNets-caffe: a convolution whose taps a second bottom moves.

Its type shows it.
"""

from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.blocks import regions, yolo
from ortops.converter.frontends.blocks.convolution import convolve, per_group
from ortops.converter.frontends.caffe.layers.convolution import Geometry
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    arange,
    cast,
    expand,
    flatten,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

deformable = caffe_layer.dialect("deformable")


@dataclass(frozen=True)
class _Fields(Geometry):
    deformable_group: Count = 4


@deformable("DeformableConvolution", ignore="force_nd_im2col")
def deformable_convolution(
    layer: LayerContext, x: Tensor, offsets: Tensor, *, fields: _Fields
) -> Tensor:
    """The samples become the channels of a pointwise convolution.

    ONNX's DeformConv would fade out at the map's border, where this repeats the last pixel.
    """
    (batch, _, height, width), (_, _, rows, columns) = nchw(x), nchw(offsets)
    window, groups = fields.window(2), fields.deformable_group
    taps, depth = window.kernel[0] * window.kernel[1], per_group(x.fixed(1), groups)
    problem = (
        f"its offsets {offsets.shape} must have {2 * taps * groups} channels and the top's size"
    )
    if offsets.fixed(1) != 2 * taps * groups or fields.axis != 1:
        raise ConversionError(problem)
    for axis, (size, count) in enumerate([(height, rows), (width, columns)]):
        require_equal((size + window.spare(axis)) // window.strides[axis] + 1, count, problem)
    per_group(fields.filters, fields.group)
    shape = [fields.filters, per_group(x.fixed(1), fields.group), *window.kernel]
    kernel, bias = fields.learned(layer, shape, fields.filters)

    # Positions are (y, x), as [pictures * groups, cells, taps, 2].
    within = np.indices(window.kernel).reshape(2, -1).T * window.dilations - window.before
    cells = op.Gather(yolo.cell_positions(rows, columns), [1, 0], axis=2) * np.array(window.strides)
    moves = transpose(reshape(offsets, [batch * groups, taps, 2, rows * columns]), 0, 3, 1, 2)
    positions = flatten(moves + (cells + within), 0, 3)
    sizes = cast([height, width])
    outside = reduce("Max", cast((positions < 0) | ~(positions < sizes)), [1]) > 0.5
    ys, xs = split(op.Where(outside, -1.0, op.Min(positions, sizes - 1)), [1, 1], 1)
    maps = expand(
        unsqueeze(arange(batch * groups), 1, 2), [batch * groups, rows * columns * taps, 1]
    )
    planes = reshape(x, [batch * groups, depth, height, width])
    samples = regions.bilinear(planes, flatten(maps, 0, 2), ys, xs)

    samples = transpose(reshape(samples, [batch * groups, rows * columns, taps, depth]), 0, 3, 2, 1)
    stacked = reshape(samples, [batch, x.fixed(1) * taps, rows, columns])
    pointwise = kernel.reshape(fields.filters, -1, 1, 1)
    return convolve(stacked, pointwise, bias, Window.square(1), fields.group)
