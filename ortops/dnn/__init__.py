"""The cv2.dnn calls that OpenCV 5 lost: Caffe and Darknet nets, run by ONNX Runtime.

Use it in the place of `cv2.dnn`, or call `install()` once. Other names pass through to `cv2.dnn`.
"""

from typing import Any

from ortops.dnn import opencv, patching
from ortops.dnn.layers import Layer
from ortops.dnn.models import (
    ClassificationModel,
    DetectionModel,
    KeypointsModel,
    Model,
    SegmentationModel,
)
from ortops.dnn.net import Net
from ortops.dnn.opencv import error
from ortops.dnn.patching import dnn_registerLayer, dnn_unregisterLayer, install
from ortops.dnn.readers import readNet, readNetFromCaffe, readNetFromDarknet

__all__ = [
    "ClassificationModel",
    "DetectionModel",
    "KeypointsModel",
    "Layer",
    "Model",
    "Net",
    "SegmentationModel",
    "dnn_registerLayer",
    "dnn_unregisterLayer",
    "error",
    "install",
    "readNet",
    "readNetFromCaffe",
    "readNetFromDarknet",
]

patching.watch_registrations()


def __getattr__(name: str) -> Any:
    return opencv.native(name)
