"""LRN becomes a sum of squares that slides along the channels, and a power for `powers`.

Cost: ONNX Runtime's LRN raises each value to a power on one thread, so this always pays.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import reshape
from ortops.converter.passes.rewriting import attributes, rewrite
from ortops.converter.tuning.layers import is_map


def expand_lrn(model: ir.Model) -> None:
    rewrite(model, _expand)


def _expand(node: ir.Node) -> Tensor | None:
    if node.op_type != "LRN" or not is_map(x := node.inputs[0]):
        return None
    settings = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | attributes(node)
    size, beta = int(settings["size"]), settings["beta"]
    batch, channels, height, width = x.dims
    # As a volume, it is spared the blocked layout, which would pad one filter to a block.
    sums = op.Conv(
        reshape(x * x, [batch, 1, channels, 1, height * width]),
        np.full((1, 1, size, 1, 1), settings["alpha"] / size),
        [settings["bias"]],
        pads=[(size - 1) // 2, 0, 0, size // 2, 0, 0],
    )
    return x * op.Pow(reshape(sums, x.dims), -beta)
