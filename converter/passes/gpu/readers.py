"""Read nodes of either float type."""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.graph.rewriting import constant

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def filters_of(node: ir.Node | None) -> tuple[Array, Array] | None:
    """Return the weights and the bias of a two-dimensional convolution, if they are constant."""
    if node is None or node.op_type != "Conv" or node.domain:
        return None
    weights, *given = (constant(x) for x in node.inputs[1:] if x)
    if weights is None or weights.ndim != 4:
        return None
    bias = given[0] if given else np.zeros(len(weights), weights.dtype)
    return None if bias is None else (weights, bias)


def is_4d(value: ir.Value | None) -> bool:
    return value is not None and value.shape is not None and len(value.shape) == 4
