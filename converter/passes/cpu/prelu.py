"""PReLU becomes LeakyRelu if its slopes are equal, or else slope * x + (1 - slope) * relu(x).

Cost: PRelu leaves NCHWc and runs on one thread. The two terms are scalings, which stay in it and
fuse the Relu and the sum. A convolution that is as cheap as a scaling computes each term itself.
"""

from dataclasses import replace as changed

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.blocks.activations import leaky
from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.nodes import Convolution, is_map
from ortops.converter.graph.rewriting import constant, private_producer, replace, work_on
from ortops.converter.passes.cpu.costs import MapSizes, cpu, direct_cost, sized_pass


@sized_pass
def expand_prelu(node: ir.Node, sizes: MapSizes) -> Tensor | None:
    if node.op_type != "PRelu" or not is_map(x := node.inputs[0]):
        return None
    if (slopes := constant(node.inputs[1])) is None:
        return None
    if (slopes == slopes.flat[0]).all():
        return leaky(x, float(slopes.flat[0]))
    if slopes.shape != (x.fixed(1), 1, 1):
        return None
    slopes = slopes.ravel().astype(np.float64)
    conv = Convolution.of(private_producer(x))
    scalings = sizes.values(x) * cpu().value + cpu().node
    # A fused Relu can only be added. Where a slope over 1 would subtract it, readers must negate.
    signs = np.where(slopes > 1, -1, 1)
    if conv and direct_cost(conv, sizes.pixels(x)) < scalings and _scale_readers(node, signs):
        return _scaled(conv, signs * slopes) + op.Relu(_scaled(conv, abs(1 - slopes)))
    zeros = np.zeros(slopes.size)
    below = op.Relu(channel_affine(x, zeros - 1, zeros))
    return channel_affine(below, 1 - slopes, zeros) + x


def _scaled(conv: Convolution, factors: Array) -> Tensor:
    weights = conv.weights * factors.reshape(-1, 1, 1, 1)
    return changed(conv, weights=weights, bias=conv.bias * factors).build()


def _scale_readers(node: ir.Node, factors: Array) -> bool:
    """Let all that read a node scale its channels, if they can."""
    if (factors == 1).all():
        return True
    convs = {reader: conv for reader in node.successors() if (conv := Convolution.of(reader))}
    if len(convs) < len(node.successors()) or node.outputs[0].is_graph_output():
        return False
    for reader, conv in convs.items():
        by_filter = factors.reshape(conv.groups, -1).repeat(len(conv.weights) // conv.groups, 0)
        work_on(reader)
        weights = conv.weights * by_filter[..., None, None]
        replace(reader.outputs[0], changed(conv, weights=weights).build())
    work_on(node)
    return True
