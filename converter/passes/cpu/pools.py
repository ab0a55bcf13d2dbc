"""A wide max pool of stride 1 starts from a narrower one of the same map, as in SPP's 5, 9 and 13.

Cost: a window of 13 after one of 9 reads 25 values for each result instead of 169.
"""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import window_of
from ortops.converter.graph.rewriting import (
    graph_pass,
    operand,
    rewrite,
)


@graph_pass
def cascade_pools(model: ir.Model) -> None:
    pools: dict[tuple[Tensor, int], Tensor] = {}
    reaches = {node: found for node in model.graph if (found := _reach(node))}
    widths: dict[Tensor, set[int]] = {}
    for x, reach in reaches.values():
        widths.setdefault(x, set()).add(reach)

    def pooled(x: Tensor, reach: int, others: set[int]) -> Tensor:
        if reach and (x, reach) not in pools:
            inner = max((other for other in others if other < reach), default=0)
            step = reach - inner
            source = pooled(x, inner, others)
            pools[x, reach] = op.MaxPool(source, kernel_shape=[2 * step + 1] * 2, pads=[step] * 4)
        return pools.get((x, reach), x)

    def cascade(node: ir.Node) -> Tensor | None:
        if node not in reaches or len(others := widths[reaches[node][0]]) == 1:
            return None
        x, reach = _reach(node) or reaches[node]
        return op.Identity(pooled(x, reach, others))

    rewrite(model, cascade)


def _reach(node: ir.Node) -> tuple[Tensor, int] | None:
    """For a centred square window of stride 1: its map, and how far it reaches to each side."""
    if (pool := window_of(node, "MaxPool")) is None or {*pool.strides, *pool.dilations} != {1}:
        return None
    reach = pool.pads[0]
    centred = set(pool.pads) == {reach} and set(pool.kernel) == {2 * reach + 1}
    return (operand(node), reach) if centred and reach else None
