"""Convolutions and deconvolutions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution, copy
from ortops.converter.graph.rewriting import constant, node_pass, operand
from ortops.converter.graph.shapes import pad


@node_pass
def trim_kernel_to_thin_map(node: ir.Node) -> Tensor | None:
    """OpenCV 4's depthwise kernel reads past a side of one pixel, as at the end of SSDLite."""
    if (old := Convolution.of(node)) is None or old.weights.shape[1] != 1:
        return None
    new = old
    for axis, size in enumerate(old.x.sizes[2:]):
        tap, skipped = divmod(old.before[axis], old.dilations[axis])  # the one that meets the pixel
        if size == 1 == old.positions(axis, 1) and not skipped and 0 < tap < old.kernel[axis]:
            edges = {"kernel": 1, "before": 0, "after": 0, "dilations": 1}
            changes = {key: _with(getattr(new, key), axis, value) for key, value in edges.items()}
            new = replace(new, weights=new.weights.take([tap], 2 + axis), **changes)
    return None if new is old else new.build()


def _with(values: Sequence[int], axis: int, value: int) -> Any:
    return (*values[:axis], value, *values[axis + 1 :])


@node_pass
def pad_before_depthwise(node: ir.Node) -> Tensor | None:
    """OpenCV 4's depthwise 3x3 kernel is right only with the usual paddings."""
    if (old := Convolution.of(node)) is None or old.weights.shape[1:] != (1, 3, 3):
        return None
    keeps_size = old.before == old.after == old.dilations
    if keeps_size or not any(old.pads) or max(*old.pads, *old.dilations) == 1:
        return None
    return replace(old, x=pad(old.x, old.before, old.after), before=(), after=()).build()


@node_pass
def spread_dilated_deconvolution(node: ir.Node) -> Tensor | None:
    """OpenCV 4 ignores the dilation, and TensorRT refuses it beside a stride."""
    if (old := Convolution.of(node, "ConvTranspose")) is None or max(old.dilations) == 1:
        return None
    kernel = [(size - 1) * step + 1 for size, step in zip(old.kernel, old.dilations, strict=True)]
    weights = np.zeros((*old.weights.shape[:2], *kernel), np.float32)
    weights[..., :: old.dilations[0], :: old.dilations[1]] = old.weights
    return copy(node, old.x, weights, *node.inputs[2:], kernel_shape=kernel, dilations=[1, 1])


@node_pass
def add_bias_after_deconvolution_3d(node: ir.Node) -> Tensor | None:
    """MNN leaves the bias out of some of the results."""
    if node.op_type != "ConvTranspose" or len(node.inputs) < 3:
        return None
    if (bias := constant(node.inputs[2])) is None or len(operand(node, 1).shape or ()) != 5:
        return None
    return copy(node, *node.inputs[:2]) + bias.reshape(1, -1, 1, 1, 1)
