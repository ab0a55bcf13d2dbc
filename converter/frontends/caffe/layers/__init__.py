"""One function per Caffe layer type, in files by family. Importing them registers them."""

from ortops.converter.frontends.caffe.layers import (
    activations,
    arithmetic,
    convolution,
    normalization,
    pooling,
    recurrent,
    regions,
    resampling,
    shape,
    ssd,
    yolo,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "normalization",
    "pooling",
    "recurrent",
    "regions",
    "resampling",
    "shape",
    "ssd",
    "yolo",
]
