"""BatchNormalization and LRN become plain arithmetic.

Cost: in NHWC, cuDNN's kernels for them take three times and ten times as long as these nodes.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.rewriting import attributes, node_pass, operand
from ortops.converter.graph.shapes import FLOAT
from ortops.converter.passes.gpu.readers import is_4d
from ortops.converter.passes.simplify.affine import as_affine

_MOST_CHANNELS = 1024  # LRN's sums take a square matrix of them


@node_pass
def expand_normalizations(node: ir.Node) -> Tensor | None:
    if node.op_type not in ("BatchNormalization", "LRN") or not is_4d(x := operand(node)):
        return None
    if affine := as_affine(node):
        scale, shift = (values.reshape(1, -1, 1, 1) for values in affine)
        fits = x.dtype == FLOAT or max(abs(scale).max(), abs(shift).max()) < np.finfo("f2").max
        return x * scale + shift if fits else None
    channels = x.sizes[1]
    # Squares would overflow float16.
    if node.op_type != "LRN" or x.dtype != FLOAT or not channels or channels > _MOST_CHANNELS:
        return None
    settings = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | attributes(node)
    size = int(settings["size"])
    band = np.tri(channels, k=size // 2) - np.tri(channels, k=-((size + 1) // 2))
    weights = band[..., None, None] * settings["alpha"] / size
    sums = op.Conv(x * x, weights, np.full(channels, settings["bias"]), kernel_shape=[1, 1])
    return x * op.Pow(sums, -settings["beta"])
