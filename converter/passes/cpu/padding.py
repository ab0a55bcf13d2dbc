"""Channel counts that would push ONNX Runtime out of NCHWc grow to whole blocks.

The maps between dense convolutions are padded together: those that write them get filters of
zeros, and those that read them ignore the extra channels.

Cost: NCHWc kernels compute whole blocks anyway, so a stretch is padded whenever one of its nodes
could not run in it.
"""

from collections.abc import Iterator
from dataclasses import replace as changed

import numpy as np
import onnx_ir as ir

from ortops.converter.frontends.blocks.convolution import channel_affine
from ortops.converter.graph import Array, Tensor
from ortops.converter.graph.nodes import ACTIVATIONS, Convolution, copy, enlargement, is_map
from ortops.converter.graph.rewriting import graph_pass, replace, work_on
from ortops.converter.passes.cpu.costs import cpu, round_up
from ortops.converter.passes.simplify.affine import as_affine

_POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")

# For each map, a mask over its padded channels that is true for those it had.
Masks = dict[Tensor, Array]


@graph_pass
def pad_channels(model: ir.Model) -> None:
    if cpu().block == 1:
        return
    graph, masks = model.graph, Masks()
    for stretch in _stretches(graph):
        if any(_is_awkward(x, reader) for x in stretch for reader in x.consumers()):
            masks |= _masks(stretch)
    padded: dict[ir.Value | None, Tensor] = {}
    for node in list(graph):
        y = node.outputs[0]
        if node.graph and (y in masks or any(x in masks for x in node.inputs)):
            work_on(node)
            padded[y] = _rebuild(node, masks, padded)
            if y not in masks:
                replace(y, padded[y])


def _is_dense(node: ir.Node | None) -> bool:
    return bool((conv := Convolution.of(node)) and conv.groups == 1)


def _keeps_channels(node: ir.Node | None) -> bool:
    """Whether each channel of the output comes from that of the inputs, and stays finite."""
    if node is None or len(node.outputs) > 1 or not is_map(node.outputs[0]):
        return False
    if node.op_type in ("Add", "Sum", "Mul", "Concat"):
        return all(map(is_map, node.inputs)) and node.attributes.get_int("axis", 1) == 1
    if conv := Convolution.of(node):
        return conv.is_depthwise
    if node.op_type == "Resize":
        return enlargement(node) is not None
    if node.op_type == "BatchNormalization":
        return is_map(node.inputs[0]) and as_affine(node) is not None
    return node.op_type in (*ACTIVATIONS, *_POOLS) and is_map(node.inputs[0])


def _stretches(graph: ir.Graph) -> Iterator[list[Tensor]]:
    """Yield, each in the graph's order, the sets of maps that only dense convolutions bound."""
    order = {value: index for index, node in enumerate(graph) for value in node.outputs}
    seen: set[Tensor] = set()
    for start in filter(is_map, order):
        if start in seen:
            continue
        seen.add(start)
        stretch, closed = [start], True
        for x in stretch:
            closed &= not x.is_graph_output()
            for node in (x.producer(), *x.consumers()):
                if node and node.graph is graph and _keeps_channels(node):
                    found = set(filter(is_map, (*node.inputs, *node.outputs))) - seen
                    stretch += found
                    seen |= found
                else:
                    closed &= _is_dense(node)
        if closed:
            yield sorted(stretch, key=order.__getitem__)


def _is_awkward(x: Tensor, reader: ir.Node) -> bool:
    channels, block = x.fixed(1), cpu().block
    if conv := Convolution.of(reader):
        # A wider kernel reads a few plain channels at full speed, and padding would multiply them.
        return conv.is_pointwise if conv.groups == 1 and channels < block else channels % 4 > 0
    return reader.op_type in (*_POOLS, "Concat") and channels % block > 0


def _masks(stretch: list[Tensor]) -> Masks:
    """Lay out a stretch's channels, or nothing if maps that meet would not line up."""
    masks = Masks()
    for x in stretch:
        node, channels = x.producer(), x.fixed(1)
        assert node is not None
        if _is_dense(node):
            masks[x] = np.arange(round_up(channels, cpu().block)) < channels
            continue
        parts = [masks[part] for part in filter(is_map, node.inputs)]
        if node.op_type == "Concat":
            parts = [np.concatenate(parts)]
        if not all(np.array_equal(part, parts[0]) for part in parts):
            return {}
        masks[x] = parts[0]
    return masks


def _spread(array: Array, mask: Array | None, axis: int = 0) -> Array:
    if mask is None or mask.all():
        return array
    result = np.zeros((*array.shape[:axis], len(mask), *array.shape[axis + 1 :]), array.dtype)
    result.swapaxes(0, axis)[mask] = array.swapaxes(0, axis)
    return result


def _rebuild(node: ir.Node, masks: Masks, padded: dict[ir.Value | None, Tensor]) -> Tensor:
    y = node.outputs[0]
    mask = masks.get(y) if is_map(y) else None
    if conv := Convolution.of(node):
        weights, bias = _spread(conv.weights, mask), _spread(conv.bias, mask)
        x = padded[conv.x] if conv.x in masks else conv.x
        if conv.is_depthwise:
            return changed(conv, x=x, weights=weights, bias=bias, groups=len(weights)).build()
        return changed(conv, x=x, weights=_spread(weights, masks.get(conv.x), 1), bias=bias).build()
    if affine := as_affine(node):
        return channel_affine(padded[node.inputs[0]], *(_spread(part, mask) for part in affine))
    return copy(node, *(padded.get(value, value) for value in node.inputs))
