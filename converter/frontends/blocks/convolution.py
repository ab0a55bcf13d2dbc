"""Convolutions, and the per-channel arithmetic that usually follows them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.checks import raises_below, require, size_of
from ortops.converter.graph.shapes import nchw, reshape, transpose
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


def per_group(channels: int, groups: int) -> int:
    if channels % groups:
        raise ConversionError(f"{channels} channels cannot be divided into {groups} groups")
    return channels // groups


def shuffle_channels(x: Tensor, groups: int) -> Tensor:
    """Interleave the groups of a grouped convolution, as in ShuffleNet."""
    batch, _, height, width = nchw(x)
    grouped = reshape(x, [batch, groups, per_group(x.fixed(1), groups), height, width])
    return reshape(transpose(grouped, 0, 2, 1, 3, 4), x.dims)


def convolve(
    x: Tensor, kernel: Array, bias: Array | None, window: Window, groups: int = 1
) -> Tensor:
    after = list(window.after)
    for axis, size in enumerate(x.sizes[2:]):
        lack = 0 if size is None else -window.spare(axis) - size
        if lack >= window.strides[axis]:
            raise ConversionError(f"its input {x.shape} is smaller than its kernel")
        raises_below(size_of(x, 2 + axis), 1 - window.spare(axis) - window.strides[axis])
        # Both frameworks round the output size towards zero, and so still give one position.
        after[axis] += max(lack, 0)
    operands = [kernel] if bias is None else [kernel, bias]
    return op.Conv(x, *operands, group=groups, **_spelled_out(replace(window, after=after)))


def _spelled_out(window: Window) -> dict[str, Sequence[int]]:
    return window.attributes | {"dilations": window.dilations}


def deconvolve(
    x: Tensor, kernel: Array, bias: Array | None, window: Window, groups: int = 1
) -> Tensor:
    inputs = [x, kernel] if bias is None else [x, kernel, bias]
    y = op.ConvTranspose(*inputs, group=groups, **_spelled_out(window))
    for axis in range(2, y.rank):
        require(size_of(y, axis), 1, f"its input {x.shape} is too small and leaves no output")
    return y


def unfold(x: Tensor, window: Window) -> Tensor:
    """im2col: each position's patch becomes its channels."""
    channels, taps = x.fixed(1), math.prod(window.kernel)
    current().reserve(channels, taps, taps)
    picks = np.tile(np.eye(taps, dtype=np.float32), (channels, 1))
    return convolve(x, picks.reshape(-1, 1, *window.kernel), None, window, groups=channels)


def channel_affine(x: Tensor, scale: Array, shift: Array) -> Tensor:
    """x * scale + shift, with one value of each for every channel."""
    current().reserve(len(scale))
    zeros, ones = np.zeros(len(scale)), np.ones(len(scale))
    return op.BatchNormalization(x, scale, shift, zeros, ones, epsilon=0.0)


def batch_norm(
    x: Tensor,
    mean: Array,
    variance: Array,
    epsilon: float,
    scale: Array | float = 1.0,
    shift: Array | float = 0.0,
) -> Tensor:
    current().reserve(*mean.shape)
    spread = variance.astype(np.float64) + epsilon
    if (spread <= 0).any():
        raise ConversionError(
            "its stored variance is negative; check that the weights belong to this definition"
        )
    factor = scale / np.sqrt(spread)
    return channel_affine(x, factor, shift - mean * factor)
