"""Two kinds of node that would take a map out of ONNX Runtime's NCHWc layout, and back, stay in it.

Cost: one more pass, in place of two reorders.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import Convolution, copy, is_map
from ortops.converter.graph.rewriting import node_pass
from ortops.converter.passes.cpu.costs import cpu

_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@node_pass
def fuse_activations(node: ir.Node) -> Tensor | None:
    """NCHWc has LeakyRelu and Clip only as the fused activation of a convolution."""
    if node.op_type not in ("LeakyRelu", "Clip") or not is_map(x := node.inputs[0]):
        return None
    source = x.producer()
    if source is None or source.op_type not in ("Add", "MaxPool") or not _fits(x, 4):
        return None
    if not any(map(Convolution.of, source.predecessors())):
        return None
    return copy(node, _identity_convolution(x), *node.inputs[1:])


@node_pass
def enlarge_gates(node: ir.Node) -> Tensor | None:
    """NCHWc multiplies only maps of one size, so a squeeze-and-excitation gate is upsampled."""
    maps = [x for x in node.inputs if is_map(x) and None not in x.sizes[2:]]
    if node.op_type != "Mul" or len(maps) != 2:
        return None
    gate, x = sorted(maps, key=lambda each: each.sizes[2:])
    if gate.sizes != (*x.sizes[:2], 1, 1) or gate.sizes == x.sizes or not _fits(x, cpu().block):
        return None
    # Upsample counts its threads by its input, so a second step does most of the writing.
    height, width = x.fixed(2), x.fixed(3)
    last = max(factor for factor in range(1, 9) if height % factor == 0)
    gate = _identity_convolution(gate)
    for scales in (height // last, width), (last, 1):
        gate = op.Resize(gate, None, np.array([1, 1, *scales], np.float32), **_NEAREST)
    return x * gate


def _fits(x: Tensor, multiple: int) -> bool:
    return cpu().block > 1 and x.fixed(1) % multiple == 0


def _identity_convolution(x: Tensor) -> Tensor:
    return op.Conv(x, np.ones((x.fixed(1), 1, 1, 1)), group=x.fixed(1), kernel_shape=[1, 1])
