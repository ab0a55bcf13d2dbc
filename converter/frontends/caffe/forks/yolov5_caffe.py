"""Wulingtian/yolov5_caffe, and the ONNX-to-Caffe converters that write its Upsample."""

from enum import Enum

from ortops.converter.frontends.blocks.resampling import (
    bilinear,
    nearest,
    repeat_pixels,
)
from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    nchw,
)
from ortops.errors import ConversionError

Mode = Enum("Mode", "NEAREST BILINEAR", start=0)


def _identified(net: Definition) -> str | None:
    """Other forks have a mode too, but not with these ways to give the size."""
    two = any(r.type == "Upsample" and len(r.inputs) == 2 and r.has("mode") for r in net.layers)
    return field_in(net, "Upsample", "height_scale", "height", *["mode"] * two)


yolov5_caffe = caffe_layer.dialect("yolov5_caffe", evidence=_identified)


def _in_its_net(clues: Clues) -> str | None:
    return _identified(clues.definition)


@yolov5_caffe("Upsample", when=_in_its_net)
def upsample(
    x: Tensor,
    like: Tensor | None = None,
    *,
    height: Count | None = None,
    width: Count | None = None,
    height_scale: Count | None = None,
    width_scale: Count | None = None,
    mode: Mode = Mode.BILINEAR,
) -> Tensor:
    if like is not None:
        size = nchw(like)[2:]
    elif height and width:
        size = height, width
    elif not (height_scale and width_scale):
        raise ConversionError("it needs a second bottom, height and width, or both their scales")
    elif mode is Mode.NEAREST:
        return repeat_pixels(x, height_scale, width_scale)
    else:
        size = nchw(x)[2] * height_scale, x.dims[3] * width_scale
    return nearest(x, *size) if mode is Mode.NEAREST else bilinear(x, *size, align_corners=True)
