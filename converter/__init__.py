"""Convert Caffe and Darknet models to ONNX, and teach the converter new layers."""

from ortops.converter.frontends.common.lowering import Layer
from ortops.converter.frontends.common.numpy_layers import numpy_layer
from ortops.converter.frontends.common.registry import caffe_layer, darknet_layer
from ortops.converter.graph import Tensor, op, shapes
from ortops.converter.passes.deploy.nms import Nms
from ortops.converter.passes.deploy.preprocess import Preprocess
from ortops.converter.pipeline import convert

__all__ = [
    "Layer",
    "Nms",
    "Preprocess",
    "Tensor",
    "caffe_layer",
    "convert",
    "darknet_layer",
    "numpy_layer",
    "op",
    "shapes",
]
