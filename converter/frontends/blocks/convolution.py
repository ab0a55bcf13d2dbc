"""Convolutions, and the per-channel arithmetic that usually follows them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ortops.converter.graph import Array, Tensor, current, op
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Window:
    """How a kernel slides, with one entry for each spatial axis."""

    kernel: Sequence[int]
    strides: Sequence[int]
    pads: Sequence[int]
    dilations: Sequence[int]

    @classmethod
    def square(cls, size: int, stride: int = 1, pad: int = 0) -> "Window":
        return cls([size] * 2, [stride] * 2, [pad] * 2, [1, 1])

    @property
    def attributes(self) -> dict[str, list[int]]:
        return {
            "kernel_shape": list(self.kernel),
            "strides": list(self.strides),
            "pads": [*self.pads, *self.pads],
            "dilations": list(self.dilations),
        }


def per_group(channels: int, groups: int) -> int:
    if channels % groups:
        raise ConversionError(f"{channels} channels cannot be divided into {groups} groups")
    return channels // groups


def convolve(
    x: Tensor, kernel: Array, bias: Array | None, window: Window, groups: int = 1
) -> Tensor:
    attributes = window.attributes
    for axis, size in enumerate(x.sizes[2:]):
        span = (window.kernel[axis] - 1) * window.dilations[axis] + 1
        lack = 0 if size is None else span - size - 2 * window.pads[axis]
        if lack >= window.strides[axis]:
            raise ConversionError(f"its input {x.shape} is smaller than its kernel")
        # Both frameworks round the output size towards zero, and so still give one position.
        attributes["pads"][len(window.pads) + axis] += max(lack, 0)
    return op.Conv(x, kernel, *([] if bias is None else [bias]), group=groups, **attributes)


def deconvolve(
    x: Tensor, kernel: Array, bias: Array | None, window: Window, groups: int = 1
) -> Tensor:
    inputs = [x, kernel] if bias is None else [x, kernel, bias]
    return op.ConvTranspose(*inputs, group=groups, **window.attributes)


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
