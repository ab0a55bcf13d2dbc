"""A convolution whose groups are narrower than a block merges them, with zeros between them.

Cost: the products grow by the number of groups merged, but run in the NCHWc kernel. One small
matrix product for each group takes twice as long, or more if the kernel is wider than one pixel.
"""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution
from ortops.converter.graph.rewriting import node_pass
from ortops.converter.passes.cpu.costs import cpu


@node_pass
def merge_groups(node: ir.Node) -> Tensor | None:
    if (conv := Convolution.of(node)) is None or conv.groups == 1 or conv.is_depthwise:
        return None
    filters, channels = len(conv.weights) // conv.groups, conv.weights.shape[1]
    block = cpu().block
    merged = min(block // math.gcd(block, filters, channels), conv.groups)
    if not 1 < merged <= (2 if conv.is_pointwise else 4) or conv.groups % merged:
        return None
    own = conv.weights.reshape(-1, merged, filters, 1, channels, *conv.kernel)
    mask = np.eye(merged, dtype=own.dtype).reshape(merged, 1, merged, 1, 1, 1)
    weights = (own * mask).reshape(len(conv.weights), -1, *conv.kernel)
    return replace(conv, weights=weights, groups=conv.groups // merged).build()
