"""A Caffe or Darknet net as OpenCV 4 sees it, for `ortops.dnn`."""

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.opencv.view import OpenCvView

__all__ = ["OpenCvView", "opencv_view"]


def opencv_view(definition: Definition) -> OpenCvView:
    if definition.framework == "darknet":
        from ortops.converter.frontends.opencv.darknet import DarknetView

        return DarknetView(definition)
    from ortops.converter.frontends.opencv.caffe import CaffeView

    return CaffeView(definition)
