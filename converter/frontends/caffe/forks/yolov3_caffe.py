"""jasonlovescoding/YOLOv3-caffe, whose UpsamplingBilinear2d takes the nearest pixel."""

from ortops.converter.frontends.blocks.resampling import (
    repeat_pixels,
)
from ortops.converter.frontends.caffe.evidence import require_module
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

yolov3_caffe = caffe_layer.dialect("yolov3_caffe")


@yolov3_caffe("Python:UpsamplingBilinear2d")
def upsample(layer: LayerContext, x: Tensor, *, zoom_factor: Count) -> Tensor:
    require_module(layer, "interp", yolov3_caffe.name)
    return repeat_pixels(x, zoom_factor, zoom_factor)
