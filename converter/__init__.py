"""Convert Caffe and Darknet models to ONNX, and teach the converter new layers.

The rest of ortops imports only what is listed here.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ortops.converter import lazy_sympy  # noqa: F401  (before all that imports onnx-ir)
from ortops.converter.conversion import Conversion, LayerReport
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import LAYER_PREFIX, Definition
from ortops.converter.frontends.common.numpy_layers import numpy_layer
from ortops.converter.frontends.common.records import Fields, Record
from ortops.converter.frontends.opencv import OpenCvView, opencv_view
from ortops.converter.graph import Array, Tensor, op, shapes
from ortops.converter.graph.builder import layer_of
from ortops.converter.passes.cpu.opening import tune_for_session
from ortops.converter.passes.deploy.feeding import picture_feeder
from ortops.converter.passes.gpu.stages import cuda_stages, exact_suppression
from ortops.converter.passes.precision.drift import describe as describe_drift
from ortops.converter.pipeline import convert, finish, lower, read, reopen
from ortops.core.options import Nms, Options
from ortops.core.preprocess import Preprocess

if TYPE_CHECKING:
    from ortops.converter.frontends.caffe import caffe_layer
    from ortops.converter.frontends.darknet import darknet_layer
    from ortops.converter.frontends.single_layer import single_layer

__all__ = [
    "LAYER_PREFIX",
    "Array",
    "Conversion",
    "Definition",
    "Fields",
    "LayerContext",
    "LayerReport",
    "Nms",
    "OpenCvView",
    "Options",
    "Preprocess",
    "Record",
    "Tensor",
    "caffe_layer",
    "convert",
    "cuda_stages",
    "darknet_layer",
    "describe_drift",
    "exact_suppression",
    "finish",
    "layer_of",
    "lower",
    "numpy_layer",
    "op",
    "opencv_view",
    "picture_feeder",
    "read",
    "reopen",
    "shapes",
    "single_layer",
    "tune_for_session",
]

_FRONT_ENDS = {"caffe_layer": "caffe", "darknet_layer": "darknet", "single_layer": "single_layer"}


def __getattr__(name: str) -> object:
    """A front end with its forks is slow to import, and a conversion needs only one."""
    if name not in _FRONT_ENDS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.frontends.{_FRONT_ENDS[name]}"), name)
