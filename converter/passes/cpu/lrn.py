"""LRN becomes a sum of squares that slides along the channels, and a power for `powers`.

Cost: ONNX Runtime's LRN raises each value to a power on one thread, so this always pays.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import is_map
from ortops.converter.graph.rewriting import attributes, node_pass
from ortops.converter.graph.shapes import product, reshape


@node_pass
def expand_lrn(node: ir.Node) -> Tensor | None:
    x = node.inputs[0] if node.op_type == "LRN" else None
    return normalized(node, x, 1) if is_map(x) else None


def normalized(node: ir.Node, x: Tensor, axis: int) -> Tensor:
    """Apply an LRN node to a map whose channels lie on this axis."""
    settings = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | attributes(node)
    size, dims = int(settings["size"]), x.dims
    volume = [product(dims[1:axis]), dims[axis], product(dims[axis + 1 :])]
    kernel = np.array([1, size, 1])
    if axis == 3:  # the last axis is the one that is copied in runs
        volume, kernel = [1, *volume[:2]], np.roll(kernel, 1)
    # As a volume, it is spared NCHWc, which would pad one filter to a block.
    sums = op.Conv(
        reshape(x * x, [dims[0], 1, *volume]),
        np.full((1, 1, *kernel), settings["alpha"] / size),
        [settings["bias"]],
        pads=[*((kernel - 1) // 2).tolist(), *(kernel // 2).tolist()],
    )
    return x * op.Pow(reshape(sums, dims), -settings["beta"])
