"""A convolution of joined maps becomes a sum of convolutions, one for each part.

Cost: the Concat's copy goes, and each further convolution adds into the result as it writes it. So
the result must be much narrower than the parts. A pool in between is applied to each part.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution, copy, is_map, window_of
from ortops.converter.graph.rewriting import (
    graph_pass,
    private_producer,
    rewrite,
)
from ortops.converter.passes.cpu import costs


@graph_pass
def split_concats(model: ir.Model) -> None:
    sizes = costs.Sizes(model.graph)
    rewrite(model, lambda node: _split(node, sizes))


def _split(node: ir.Node, sizes: costs.Sizes) -> Tensor | None:
    if (conv := Convolution.of(node)) is None or conv.groups > 1:
        return None
    pool = private_producer(conv.x)
    pool = pool if window_of(pool, "MaxPool", "AveragePool") else None
    concat = private_producer(pool.inputs[0] if pool else conv.x)
    if concat is None or concat.op_type != "Concat" or concat.attributes.get_int("axis") != 1:
        return None
    parts = [part for part in concat.inputs if is_map(part)]
    if len(parts) < len(concat.inputs) or any(part.fixed(1) % 16 for part in parts):
        return None
    each_more = 2 * sizes.values(node.outputs[0]) * costs.PASS + costs.NODE
    if sizes.values(concat.outputs[0]) * costs.PASS < (len(parts) - 1) * each_more:
        return None
    edges = np.cumsum([part.fixed(1) for part in parts[:-1]], dtype=int)
    total = None
    for part, weights in zip(parts, np.split(conv.weights, edges, axis=1), strict=True):
        bias = conv.bias if total is None else np.zeros_like(conv.bias)
        y = replace(conv, x=copy(pool, part) if pool else part, weights=weights, bias=bias).build()
        total = y if total is None else y + total
    return total
