"""Convolutions that read one map alike and are each transposed, as SSD's heads are, become one.

Cost: the NCHWc kernel needs four blocks of filters to run at its peak, and Winograd transforms
the map once. That must outweigh splitting each pixel's results again.
"""

from dataclasses import replace as changed

import numpy as np
import onnx_ir as ir

from ortops.converter.graph.nodes import Convolution, is_channels_last
from ortops.converter.graph.rewriting import (
    graph_pass,
    private_producer,
    replace,
    work_on,
)
from ortops.converter.graph.shapes import split, transpose

_FEWEST_PRODUCTS = 256  # for each result
_FULL_WIDTH = 32  # filters


@graph_pass
def merge_heads(model: ir.Model) -> None:
    graph = model.graph
    families: dict[object, dict[ir.Node, Convolution]] = {}
    for node in filter(is_channels_last, graph):
        conv = Convolution.of(private_producer(node.inputs[0]))
        if conv and conv.groups == 1 and conv.weights[0].size >= _FEWEST_PRODUCTS:
            alike = conv.x, conv.kernel, conv.strides, conv.pads, conv.dilations
            families.setdefault(alike, {})[node] = conv
    for family in families.values():
        convs = list(family.values())
        widths = [len(conv.weights) for conv in convs]
        if len(convs) > 1 and min(widths) < _FULL_WIDTH:
            work_on(next(iter(family)))
            weights = np.concatenate([conv.weights for conv in convs])
            bias = np.concatenate([conv.bias for conv in convs])
            y = transpose(changed(convs[0], weights=weights, bias=bias).build(), 0, 2, 3, 1)
            for node, part in zip(family, split(y, widths, 3), strict=True):
                replace(node.outputs[0], part)
