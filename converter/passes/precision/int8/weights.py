"""The weights of the layers that int8 can take, and their rounding."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, building
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import attributes, constant, prune
from ortops.converter.passes.precision.backbone import is_learned
from ortops.converter.passes.precision.trials import Spread


def is_quantizable(node: ir.Node) -> bool:
    plain = node.op_type == "Conv" or (node.op_type == "Gemm" and attributes(node) == {"transB": 1})
    fixed = is_learned(node) and all(constant(x) is not None for x in node.inputs[1:])
    return plain and fixed and not _reads_squares(node)


def _reads_squares(node: ir.Node) -> bool:
    """Tell whether a convolution is the sum within a normalization."""
    own = [source for source in node.predecessors() if layer_of(source) == layer_of(node)]
    return any(source.op_type == "Mul" or _reads_squares(source) for source in own)


def weights_of(node: ir.Node) -> Array:
    return np.asarray(constant(node.inputs[1]))


def is_depthwise(node: ir.Node) -> bool:
    filters, channels = weights_of(node).shape[:2]
    return bool(channels == 1 and filters == node.attributes.get_int("group", 1) > 1)


def round_layers(
    graph: ir.Graph,
    layers: list[ir.Node],
    spreads: dict[str, Spread],
    rounding: Callable[[ir.Node], Array],
) -> None:
    """Round each layer's weights, and take what that adds to an average input off its bias."""
    with building(graph) as builder:
        for node in layers:
            (x, _, *bias), rounded = node.inputs, rounding(node)
            groups = node.attributes.get_int("group", 1)
            errors = (rounded - weights_of(node)).reshape(*rounded.shape[:2], -1).sum(axis=2)
            means = spreads[str(x and x.name)].means.reshape(groups, 1, -1)
            added = (errors.reshape(groups, -1, rounded.shape[1]) * means).sum(axis=2).ravel()
            corrected = sum(np.asarray(constant(value)) for value in bias) - added
            node.resize_inputs(3)
            for position, array in enumerate((rounded, corrected), 1):
                # The quantizer needs a tensor for each node, and the builder shares equal ones.
                name = builder.unique(f"{layer_of(node)}/constant")
                tensor = ir.tensor(array.astype(np.float32, copy=False), name=name)
                value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
                graph.register_initializer(value)
                node.replace_input_with(position, value)
    prune(ir.Model(graph, ir_version=10))
