"""Convolutions that read one map alike become one, as in Inception's blocks and SSD's heads.

Cost: a Split, against two or three kernels for each convolution. The filters are filled up to a
multiple of eight, without which cuDNN pads the tensors on every run or leaves the tensor cores out.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import attributes, graph_pass, replace, work_on
from ortops.converter.passes.gpu.readers import filters_of

_ALIGNMENT = 8
_WORTH_ALIGNING = 64  # filters, for a convolution that has no sibling


@graph_pass
def merge_siblings(model: ir.Model) -> None:
    families: dict[object, list[ir.Node]] = {}
    for node in model.graph:
        if (filters := filters_of(node)) and node.attributes.get_int("group", 1) == 1:
            alike = (
                node.inputs[0],
                filters[0].shape[1:],
                _signature(node),
                _signature(_follower(node)),
            )
            families.setdefault(alike, []).append(node)
    for family in families.values():
        _merge(family)


def _signature(node: ir.Node | None) -> str | None:
    return f"{node.op_type} {sorted(attributes(node).items())}" if node else None


def _follower(conv: ir.Node) -> ir.Node | None:
    """The activation or cast that alone reads a convolution, and can then be done once for all."""
    y = conv.outputs[0]
    readers = () if y.is_graph_output() else y.consumers()
    is_simple = len(readers) == 1 and readers[0].op_type in ("Relu", "LeakyRelu", "Cast")
    return readers[0] if is_simple else None


def _merge(family: list[ir.Node]) -> None:
    first = family[0]
    weights, biases = zip(*filter(None, map(filters_of, family)), strict=True)
    widths = [len(bias) for bias in biases]
    spare = -sum(widths) % _ALIGNMENT
    if len(family) == 1 and not (spare and widths[0] >= _WORTH_ALIGNING):
        return
    work_on(first)
    joined = (
        np.concatenate([*x, np.zeros((spare, *x[0].shape[1:]), x[0].dtype)])
        for x in (weights, biases)
    )
    y = copy(first, first.inputs[0], *joined)
    if follower := _follower(first):
        y = copy(follower, y)
    if len(family) == 1:
        parts = [op.Slice(y, [0], widths, [1])]
    else:
        widths += [spare] if spare else []
        parts = list(op.several(len(widths), "Split", y, widths, axis=1))
    olds = [(_follower(conv) or conv).outputs[0] for conv in family]
    for old, part in zip(olds, parts, strict=False):
        part.shape = old.shape
        replace(old, part)
