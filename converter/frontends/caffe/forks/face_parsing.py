"""Liusifei/Face_Parsing_2016."""

from typing import Literal

from ortops.converter.frontends.blocks import resampling
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import arange, cast, nchw, pad

face_parsing = caffe_layer.dialect("face_parsing")


@face_parsing("Resize")
def resize(
    x: Tensor,
    *,
    is_pyramid_test: Literal["true"],
    type: Literal["BILINEAR"],
    out_height_scale: Count,
    out_width_scale: Count,
) -> Tensor:
    """The first pixels are aligned, and the map fades to zero after its last."""
    sizes = nchw(x)
    x = pad(x, [0, 0], [1, 1])
    for axis, factor in ((2, out_height_scale), (3, out_width_scale)):
        x = resampling.interpolate_at(x, axis, cast(arange(sizes[axis] * factor)) / float(factor))
    return x
