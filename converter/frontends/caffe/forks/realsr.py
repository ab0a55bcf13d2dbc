"""csjcai/RealSR and SICE, which predict a kernel for each pixel."""

import math
from enum import Enum
from typing import Literal

import numpy as np

from ortops.converter.frontends.blocks import resampling
from ortops.converter.frontends.blocks.convolution import convolve, deconvolve, per_group, unfold
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor
from ortops.converter.graph.shapes import check_joinable, nchw, reduce, reshape, transpose
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

realsr = caffe_layer.dialect("realsr")

Direction = Enum("Direction", "MDTOW MWTOD")


@realsr("Dtow")
def shuffle(x: Tensor, *, psize: Count = 2, method: Direction = Direction.MDTOW) -> Tensor:
    if method is Direction.MDTOW:
        return resampling.channels_to_pixels(x, psize, "CRD")
    batch, channels, height, width = nchw(x)
    rows, columns = height // psize, width // psize
    blocks = reshape(x, [batch, channels, rows, psize, columns, psize])
    return reshape(transpose(blocks, 0, 1, 3, 5, 2, 4), [batch, channels * psize**2, rows, columns])


@realsr("PixelConv", params="pixelconvolution_param", ignore="is_bpk is_bpd")
def pixel_convolution(kernels: Tensor, x: Tensor, *, is_pad: Literal["true"] = "true") -> Tensor:
    batch, channels, height, width = nchw(x)
    side = math.isqrt(taps := per_group(kernels.fixed(1), x.fixed(1)))
    if side * side != taps or not side % 2:
        raise ConversionError(f"{taps} values for each pixel are no odd square kernel")
    patches = unfold(x, Window.square(side, 1, side // 2))
    check_joinable([patches, kernels])
    terms = reshape(patches * kernels, [batch, channels, taps, height, width])
    return reduce("Sum", terms, [2], keep=False)


def _binomial(x: Tensor) -> Array:
    ramp = np.array([1, 4, 6, 4, 1], np.float32) / 16
    return np.tile(np.outer(ramp, ramp), (x.fixed(1), 1, 1, 1))


def _halved(x: Tensor) -> Tensor:
    return convolve(x, _binomial(x), None, Window.square(5, 2, 2), x.fixed(1))


def _doubled(x: Tensor, like: Tensor) -> Tensor:
    y = deconvolve(x, _binomial(x) * 4, None, Window([5, 5], [2, 2], [2, 2], [1, 1]), x.fixed(1))
    check_joinable([y, like])
    return y


@realsr("LapPyr", params="laplacianpyramid_param")
def laplacian_pyramid(x: Tensor, *coarser: Tensor, is_down: bool = True) -> list[Tensor]:
    """Take a picture apart into three levels, or put it together."""
    if len(coarser) != (0 if is_down else 2):
        raise ConversionError("it takes one bottom with is_down, and otherwise three")
    if is_down:
        quarter = _halved(half := _halved(x))
        return [x - _doubled(half, x), half - _doubled(quarter, half), quarter]
    half, quarter = coarser
    return [x + _doubled(half + _doubled(quarter, half), x)]
