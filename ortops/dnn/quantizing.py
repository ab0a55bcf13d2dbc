"""The int8 inputs and outputs of a quantised net."""

from typing import NamedTuple, Self

import numpy as np

from ortops.ops.op import Array

CV_8S, CV_32F = 1, 5


class Int8Scale(NamedTuple):
    scale: float
    zero_point: int

    @classmethod
    def of(cls, values: Array) -> Self:
        """Spread the range of the values, and zero, over int8."""
        low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
        scale = (high - low) / 255 or 1.0
        return cls(scale, round(-128 - low / scale))

    def encode(self, values: Array) -> Array:
        return np.asarray(np.rint(values / self.scale + self.zero_point).clip(-128, 127), np.int8)

    def decode(self, values: Array) -> Array:
        return (values.astype(np.float32) - self.zero_point) * np.float32(self.scale)


class Quantization(NamedTuple):
    inputs: dict[str, Int8Scale]
    outputs: dict[str, Int8Scale]  # by layer
    int8_inputs: bool
    int8_outputs: bool


def details(scales: dict[str, Int8Scale]) -> tuple[Array, Array]:
    factors, zero_points = zip(*scales.values(), strict=True)
    return np.array(factors, np.float32), np.array(zero_points, np.int32)
