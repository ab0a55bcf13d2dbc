"""Where only strided 1x1 convolutions read a map, the stride moves up to the layers that make it.

Cost: those layers compute a quarter of their pixels. A branch that others read too is thinned by a
pool of one pixel, so the stride moves only if it reaches a convolution.
"""

from collections.abc import Sequence
from dataclasses import replace as changed

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import ACTIVATIONS, Convolution, copy, is_map
from ortops.converter.graph.rewriting import (
    graph_pass,
    private_producer,
    replace,
    work_on,
)

_DEEPEST = 16


@graph_pass
def subsample_early(model: ir.Model) -> None:
    graph = model.graph
    for node in list(graph):
        if not node.graph or not is_map(x := node.outputs[0]) or x.is_graph_output():
            continue
        readers = {reader: Convolution.of(reader) for reader in x.consumers()}
        convs = {reader: conv for reader, conv in readers.items() if conv and conv.is_pointwise}
        strides = {conv.strides for conv in convs.values()}
        if len(convs) < len(readers) or len(strides) != 1 or strides == {(1, 1)}:
            continue
        if _reaches_convolution(node, _DEEPEST):
            work_on(node)
            thin = _strided(node, strides.pop(), _DEEPEST)
            for reader, conv in convs.items():
                work_on(reader)
                replace(reader.outputs[0], changed(conv, x=thin, strides=(1, 1)).build())


def _maps_read(node: ir.Node) -> list[Tensor]:
    """Return the inputs of a node that works pixel by pixel, or else nothing."""
    maps = [value for value in node.inputs if is_map(value)]
    if node.op_type in ("Add", "Sum") and len(maps) == len(node.inputs):
        return maps if len({x.sizes for x in maps}) == 1 else []
    return maps if node.op_type in (*ACTIVATIONS, "BatchNormalization") else []


def _reaches_convolution(node: ir.Node | None, depth: int) -> bool:
    if node is None or not depth:
        return False
    sources = (private_producer(x) for x in _maps_read(node))
    return bool(Convolution.of(node)) or any(_reaches_convolution(n, depth - 1) for n in sources)


def _strided(node: ir.Node, strides: Sequence[int], depth: int) -> Tensor:
    """Compute every so many pixels of a node's output."""

    def thin(x: Tensor) -> Tensor:
        if (source := private_producer(x)) and _reaches_convolution(source, depth - 1):
            return _strided(source, strides, depth - 1)
        return op.MaxPool(x, kernel_shape=[1, 1], strides=strides)

    if (conv := Convolution.of(node)) is None:
        return copy(node, *(thin(x) if is_map(x) else x for x in node.inputs))
    product = [own * more for own, more in zip(conv.strides, strides, strict=True)]
    source = private_producer(conv.x)
    if conv.is_pointwise and product == list(strides) and _reaches_convolution(source, depth - 1):
        return changed(conv, x=thin(conv.x)).build()
    return changed(conv, strides=product).build()
