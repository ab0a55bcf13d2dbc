"""A convolution whose groups are narrower than a block merges them, with zeros between them.

Cost: the products grow by the number of groups merged, but run in the NCHWc kernel, which is
several times faster than one small matrix product for each group. With one group left, a channel
shuffle after it costs nothing.
"""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import ACTIVATIONS, Convolution, copy, is_map
from ortops.converter.graph.rewriting import node_pass, operand, private_producer
from ortops.converter.passes.cpu.costs import cpu

_MOST_MERGED = 4


@node_pass
def merge_groups(node: ir.Node) -> Tensor | None:
    if (conv := Convolution.of(node)) is None or conv.groups == 1 or conv.is_depthwise:
        return None
    filters, channels = len(conv.weights) // conv.groups, conv.weights.shape[1]
    block = cpu().block
    enough = block // math.gcd(block, filters, channels)
    count = conv.groups if conv.groups % enough else enough
    return _merged(conv, count).build() if 1 < count <= _MOST_MERGED else None


@node_pass
def fold_shuffles(node: ir.Node) -> Tensor | None:
    """Reshape, Transpose, Reshape of the channels becomes the order of a convolution's filters."""
    turn = private_producer(node.inputs[0]) if node.op_type == "Reshape" else None
    if turn is None or tuple(turn.attributes.get_ints("perm", ()))[:4] != (0, 2, 1, 3):
        return None
    view, parts = private_producer(turn.inputs[0]), operand(turn).sizes[1:3]
    if view is None or view.op_type != "Reshape" or not is_map(x := view.inputs[0]):
        return None
    if x.shape != node.outputs[0].shape or math.prod(n or 0 for n in parts) != x.fixed(1):
        return None
    source = private_producer(x)
    activation = source if source and source.op_type in ACTIVATIONS else None
    conv = Convolution.of(private_producer(activation.inputs[0]) if activation else source)
    if conv is None or conv.groups > _MOST_MERGED or operand(turn).sizes[0] != x.sizes[0]:
        return None
    conv, order = (
        _merged(conv, conv.groups),
        np.arange(x.fixed(1)).reshape(parts[0] or 0, -1).T.ravel(),
    )
    y = replace(conv, weights=conv.weights[order], bias=conv.bias[order]).build()
    return copy(activation, y, *activation.inputs[1:]) if activation else y


def _merged(conv: Convolution, count: int) -> Convolution:
    filters, channels = len(conv.weights) // conv.groups, conv.weights.shape[1]
    own = conv.weights.reshape(-1, count, filters, 1, channels, *conv.kernel)
    mask = np.eye(count, dtype=own.dtype).reshape(count, 1, count, 1, 1, 1)
    weights = (own * mask).reshape(len(conv.weights), -1, *conv.kernel)
    return replace(conv, weights=weights, groups=conv.groups // count)
