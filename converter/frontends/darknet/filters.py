"""The weights of a convolution or a dense layer, each read in the order of the file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ortops.converter.frontends.blocks.convolution import batch_norm, convolve, per_group
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.weights import blank
from ortops.converter.frontends.darknet.weights import stream_of
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.windows import Window

EPSILON = 1e-5


def _zeros(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.float32(0), shape)


def read_statistics(layer: LayerContext, count: int) -> list[Array]:
    """Read scale, mean and variance, which start as 1, 0 and 0 where the cfg skips them."""
    return [layer.weights(count, default=start) for start in (blank, _zeros, _zeros)]


def normalized(
    x: Tensor, bias: Array | float, statistics: Sequence[Array], epsilon: float = EPSILON
) -> Tensor:
    scale, mean, variance = statistics
    return batch_norm(x, mean, variance, epsilon, scale, bias)


def kernel_shape(channels: int, filters: int, size: int, groups: int = 1) -> tuple[int, ...]:
    per_group(filters, groups)
    return filters, per_group(channels, groups), size, size


@dataclass(frozen=True)
class Filters:
    bias: Array
    statistics: Sequence[Array]  # empty without batch normalization
    kernel: Array

    @classmethod
    def read(
        cls, layer: LayerContext, shape: Sequence[int], normalize: bool, flipped: bool = False
    ) -> Self:
        bias = layer.weights(shape[0])
        statistics = read_statistics(layer, shape[0]) if normalize else []
        if flipped:
            stored = layer.weights(math.prod(shape[1:]), shape[0])
            return cls(bias, statistics, stored.T.reshape(shape))
        return cls(bias, statistics, layer.weights(*shape))

    def binarized(self) -> Self:
        """Give each weight its sign, and its filter's mean magnitude."""
        if not any(self.kernel.strides):  # a blank, which may be larger than memory
            return self
        mean = np.abs(self.kernel).mean((1, 2, 3), keepdims=True)
        return replace(self, kernel=np.where(self.kernel > 0, mean, -mean))

    def __call__(self, x: Tensor, window: Window, epsilon: float = EPSILON) -> Tensor:
        groups = x.fixed(1) // self.kernel.shape[1]
        if not self.statistics:
            return convolve(x, self.kernel, self.bias, window, groups)
        y = convolve(x, self.kernel, None, window, groups)
        return normalized(y, self.bias, self.statistics, epsilon)


@dataclass(frozen=True)
class Dense:
    bias: Array
    matrix: Array
    statistics: Sequence[Array]
    transposed: bool

    @classmethod
    def read(cls, layer: LayerContext, inputs: int, outputs: int, normalize: bool) -> Self:
        transposed = (stream := stream_of(layer)) is not None and stream.transposed
        bias = layer.weights(outputs)
        matrix = layer.weights(*((inputs, outputs) if transposed else (outputs, inputs)))
        return cls(bias, matrix, read_statistics(layer, outputs) if normalize else [], transposed)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.statistics:
            return op.Gemm(x, self.matrix, self.bias, transB=int(not self.transposed))
        y = op.Gemm(x, self.matrix, transB=int(not self.transposed))
        return normalized(y, self.bias, self.statistics)
