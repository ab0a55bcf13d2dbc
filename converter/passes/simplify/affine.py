"""A per-channel scale and shift folds into the convolution, product or scale before it."""

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.rewriting import (
    attributes,
    constant,
    node_pass,
    operand,
    private_producer,
    work_on,
)


def as_affine(node: ir.Node) -> tuple[Array, Array] | None:
    """Return the per-channel scale and shift that a node applies to its first input."""
    if node.op_type not in ("BatchNormalization", "Mul", "Add"):
        return None
    x, values = operand(node), [constant(value) for value in node.inputs[1:]]
    known = [array.astype(np.float64) for array in values if array is not None]
    if len(known) < len(values) or x.rank < 2 or (channels := x.sizes[1]) is None:
        return None
    if node.op_type == "BatchNormalization":
        scale, shift, mean, variance = known
        scale = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return scale, shift - mean * scale
    shape = (1,) * (x.rank - known[0].ndim) + known[0].shape
    if len(shape) > x.rank or known[0].size != shape[1] or shape[1] not in (1, channels):
        return None
    column = np.broadcast_to(known[0].ravel(), channels)
    return (column, np.zeros(channels)) if node.op_type == "Mul" else (np.ones(channels), column)


@node_pass
def fold_affine(node: ir.Node) -> Tensor | None:
    before = private_producer(node.inputs[0]) if node.inputs else None
    kinds = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization")
    if before is None or before.op_type not in kinds or (affine := as_affine(node)) is None:
        return None
    scale, shift = affine
    work_on(before)
    if before.op_type == "BatchNormalization":
        first = as_affine(before)
        return first and channel_affine(operand(before), first[0] * scale, first[1] * scale + shift)
    settings, weights = attributes(before), constant(before.inputs[1])
    bias = constant(before.inputs[2]) if len(before.inputs) > 2 else np.zeros(1)
    if weights is None or bias is None or {"alpha", "beta"} & settings.keys():
        return None
    if before.op_type == "Conv" or settings.get("transB"):
        factors = scale.reshape(-1, *[1] * (weights.ndim - 1))
    else:  # the outputs of each group lie along the second axis
        groups = settings.get("group", 1)
        factors = np.repeat(scale.reshape(groups, -1), len(weights) // groups, axis=0)
        factors = factors.reshape(*factors.shape, *[1] * (weights.ndim - 2))
    try:
        with np.errstate(over="raise"):
            operands = before.inputs[0], weights * factors.astype(np.float32), bias * scale + shift
    except FloatingPointError:
        return None
    return op.several(1, before.op_type, *operands, **settings)[0]
