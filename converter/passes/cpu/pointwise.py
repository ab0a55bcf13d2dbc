"""A 1x1 convolution merges with the convolution before it, if nothing lies between them.

Cost: this undoes a bottleneck, so it pays only where whole blocks had undone most of it already.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution
from ortops.converter.graph.rewriting import private_producer
from ortops.converter.passes.cpu.costs import MapSizes, cpu, direct_cost, sized_pass


@sized_pass
def merge_pointwise(node: ir.Node, sizes: MapSizes) -> Tensor | None:
    second = Convolution.of(node)
    if second is None or not second.is_pointwise or max(second.groups, *second.strides) > 1:
        return None
    if (first := Convolution.of(private_producer(second.x))) is None or first.groups > 1:
        return None
    matrix, pixels = second.weights[:, :, 0, 0], sizes.pixels(second.x)
    shaped = np.broadcast_to(0, (len(matrix), *first.weights.shape[1:]))
    apart = direct_cost(first, pixels) + direct_cost(second, pixels) + cpu().node
    if direct_cost(replace(first, weights=shaped), pixels) > apart:
        return None
    weights = np.tensordot(matrix.astype(np.float64), first.weights, 1)
    return replace(first, weights=weights, bias=matrix @ first.bias + second.bias).build()
