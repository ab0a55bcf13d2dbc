"""One function per Caffe layer type, in files by family. Importing them registers them."""

from ortops.converter.frontends.caffe.layers import (
    activations,
    arithmetic,
    convolution,
    normalization,
    pooling,
    priors,
    recurrent,
    resampling,
    shape,
    ssd,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "normalization",
    "pooling",
    "priors",
    "recurrent",
    "resampling",
    "shape",
    "ssd",
]
