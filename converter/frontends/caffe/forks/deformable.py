"""unsky/Deformable-ConvNets-caffe: a convolution whose taps a second bottom moves.

Its type shows it.
"""

from dataclasses import dataclass

from ortops.converter.frontends.blocks.convolution import convolve, per_group
from ortops.converter.frontends.blocks.deformable import deformed_patches
from ortops.converter.frontends.caffe.layers.convolution import Geometry
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    nchw,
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
    (_, _, height, width), (_, _, rows, columns) = nchw(x), nchw(offsets)
    window, groups = fields.window(2), fields.deformable_group
    taps = window.kernel[0] * window.kernel[1]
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

    stacked = deformed_patches(x, offsets, window, groups)
    pointwise = kernel.reshape(fields.filters, -1, 1, 1)
    return convolve(stacked, pointwise, bias, Window.square(1), fields.group)
