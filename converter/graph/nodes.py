"""Read nodes as passes understand them. Whatever these readers turn down is left alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, TypeGuard

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Operand, Tensor, op
from ortops.converter.graph.rewriting import attributes, constant, operand
from ortops.converter.graph.shapes import FLOAT
from ortops.converter.graph.windows import Window

ACTIVATIONS = {"Relu", "LeakyRelu", "Clip", "Elu", "Selu", "Sigmoid", "HardSigmoid", "Tanh"}
ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Sum", "Max"}


def is_map(value: ir.Value | None) -> TypeGuard[Tensor]:
    """Whether this is a float32 [N, C, H, W] of known C that no integer kernel is to read."""
    if not isinstance(value, Tensor) or value.dtype != FLOAT or value.shape is None:
        return False
    producer = value.producer()
    if value.const_value is not None or (producer and producer.op_type == "DequantizeLinear"):
        return False
    return value.rank == 4 and value.sizes[1] is not None


def static_sizes(value: ir.Value) -> tuple[int, ...] | None:
    """Return the shape, if every size in it is known."""
    return value.shape.numpy() if value.shape is not None and value.shape.is_static() else None


def is_channels_last(node: ir.Node) -> bool:
    """Whether this is a Transpose from [N, C, H, W] to [N, H, W, C]."""
    order = node.attributes.get_ints("perm", ()) if node.op_type == "Transpose" else ()
    return tuple(order) == (0, 2, 3, 1)


def enlargement(node: ir.Node) -> list[float] | None:
    """Return the factors by which a Resize scales a map's height and width, and nothing else."""
    scales = constant(node.inputs[2]) if node.op_type == "Resize" else None
    if scales is None or len(scales) != 4 or "axes" in node.attributes or (scales[:2] != 1).any():
        return None
    return [float(scale) for scale in scales[2:]]


def window_of(node: ir.Node | None, *kinds: str) -> Window | None:
    """Return the window of a node of these kinds that slides over a map."""
    if node is None or node.op_type not in kinds or len(node.outputs) > 1:
        return None
    return Window.read(node) if is_map(node.inputs[0]) else None


@dataclass(frozen=True, kw_only=True)
class Convolution(Window):
    x: Tensor
    weights: Array
    bias: Array
    groups: int

    @classmethod
    def of(cls, node: ir.Node | None, kind: str = "Conv") -> Self | None:
        if node is None or (window := window_of(node, kind)) is None:
            return None
        if (weights := constant(node.inputs[1])) is None or not is_map(y := node.outputs[0]):
            return None
        bias = constant(node.inputs[2]) if len(node.inputs) > 2 else np.zeros(y.fixed(1))
        if bias is None:
            return None
        groups = node.attributes.get_int("group", 1)
        return cls(**vars(window), x=operand(node), weights=weights, bias=bias, groups=groups)

    @property
    def is_depthwise(self) -> bool:
        return self.groups == len(self.weights) > 1 and self.weights.shape[1] == 1

    def build(self) -> Tensor:
        weights = np.ascontiguousarray(self.weights)
        return op.Conv(self.x, weights, self.bias, group=self.groups, **self.attributes)


def copy(node: ir.Node, *inputs: Operand | None, **changes: object) -> Tensor:
    """Add a node like this one, with other inputs."""
    return op.several(1, node.op_type, *inputs, **attributes(node) | changes)[0]
