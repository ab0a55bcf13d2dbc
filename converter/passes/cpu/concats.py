"""A convolution of joined maps becomes a sum of convolutions, one for each part.

Cost: the Concat's copy goes, and each further convolution adds into the result as it writes it. So
the result must be much narrower than the parts.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution
from ortops.converter.passes.cpu.costs import MapSizes, cpu, sized_pass
from ortops.converter.passes.cpu.pools import joined_parts


@sized_pass
def split_concats(node: ir.Node, sizes: MapSizes) -> Tensor | None:
    if (conv := Convolution.of(node)) is None or conv.groups > 1:
        return None
    parts = joined_parts(conv.x)
    each_more = 2 * sizes.values(node.outputs[0]) * cpu().value + cpu().node
    if not parts or sizes.values(conv.x) * cpu().value < (len(parts) - 1) * each_more:
        return None
    edges = np.cumsum([part.fixed(1) for part in parts[:-1]], dtype=int)
    total = None
    for part, weights in zip(parts, np.split(conv.weights, edges, axis=1), strict=True):
        bias = conv.bias if total is None else np.zeros_like(conv.bias)
        y = replace(conv, x=part, weights=weights, bias=bias).build()
        total = y if total is None else y + total
    return total
