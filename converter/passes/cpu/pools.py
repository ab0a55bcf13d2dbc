"""Pools read less, or leave less for the layers after them."""

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import ACTIVATIONS, copy, is_map, window_of
from ortops.converter.graph.rewriting import (
    attributes,
    constant,
    graph_pass,
    node_pass,
    operand,
    private_producer,
    rewrite,
)
from ortops.converter.passes.cpu.costs import cpu


@node_pass
def pool_early(node: ir.Node) -> Tensor | None:
    """A strided pool moves above a Concat or an activation, which then do a quarter of the work."""
    window = window_of(node, "MaxPool", "AveragePool")
    if window is None or max(window.strides) == 1 or window.has_empty_windows:
        return None

    def pooled(x: Tensor) -> Tensor:
        if parts := joined_parts(x):
            return op.Concat(*map(pooled, parts), axis=1)
        if node.op_type == "MaxPool" and (source := _costly_activation(x)):
            return copy(source, pooled(operand(source)), *source.inputs[1:])
        return copy(node, x)

    x = operand(node)
    return pooled(x) if joined_parts(x) or _costly_activation(x) else None


def joined_parts(x: Tensor) -> list[Tensor]:
    """Return the maps, of whole blocks, that a Concat joins for one reader alone."""
    concat = private_producer(x)
    if concat is None or concat.op_type != "Concat" or concat.attributes.get_int("axis") != 1:
        return []
    parts = [part for part in concat.inputs if is_map(part) and part.fixed(1) % cpu().block == 0]
    return parts if len(parts) == len(concat.inputs) else []


def _costly_activation(x: Tensor) -> ir.Node | None:
    node = private_producer(x)
    return node if node and node.op_type != "Relu" and is_monotonic(node) else None


def is_monotonic(node: ir.Node | None) -> bool:
    """Whether this is an activation that commutes with taking a maximum."""
    if node is None or node.op_type not in (*ACTIVATIONS, "PRelu") or not is_map(node.inputs[0]):
        return False
    if node.op_type == "PRelu":
        slopes = constant(node.inputs[1])
        return slopes is not None and max(slopes.shape[-2:], default=1) == 1 and slopes.min() >= 0
    return all(setting >= 0 for setting in attributes(node).values())


@graph_pass
def cascade_pools(model: ir.Model) -> None:
    """A wide max pool of stride 1 starts from a narrower one of the same map, as in SPP.

    A window of 13 after one of 9 reads 25 values for each result instead of 169.
    """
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
