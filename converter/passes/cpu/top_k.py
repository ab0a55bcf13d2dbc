"""Rows that a TopK picks from a table are picked first and computed after, as SSD's boxes are.

Cost: where each row has one score, no more rows are picked than the table has, and mostly few.
"""

import functools
import math

import onnx_ir as ir

from ortops.converter.graph import Tensor, op
from ortops.converter.graph.nodes import copy, static_sizes
from ortops.converter.graph.rewriting import (
    node_pass,
    operand,
    private_producer,
)
from ortops.converter.graph.shapes import reshape

_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Exp")
_FEWEST_ROWS = 1000


@node_pass
def gather_before_decoding(node: ir.Node) -> Tensor | None:
    if node.op_type != "Gather" or node.attributes.get_int("axis") not in (0, None):
        return None
    if not isinstance(table := node.inputs[0], Tensor) or not (rows := _rows(table)):
        return None
    if table.rank != 2 or rows < _FEWEST_ROWS or _scores_ranked(indices := node.inputs[1]) != rows:
        return None
    while (view := private_producer(table)) and view.op_type == "Reshape":
        table = operand(view)
    if _rows(table) != rows or not _is_by_row(private_producer(table), rows):
        return None

    @functools.cache
    def picked(x: Tensor) -> Tensor:
        step = x.producer()
        if step is None or not _is_by_row(step, rows):
            whole = reshape(x, [rows, x.fixed(-1)])
            return op.Gather(whole, indices, axis=0)
        if step.op_type == "Split":
            return parts(step)[step.outputs.index(x)]
        inputs = [picked(y) if _rows(y) == rows else y for y in step.inputs]
        return op.Concat(*inputs, axis=-1) if step.op_type == "Concat" else copy(step, *inputs)

    @functools.cache
    def parts(split: ir.Node) -> tuple[Tensor, ...]:
        source = picked(operand(split))
        return op.several(len(split.outputs), "Split", source, *split.inputs[1:], axis=-1)

    return picked(table)


def _rows(x: ir.Value | None) -> int | None:
    sizes = static_sizes(x) if isinstance(x, Tensor) else None
    return math.prod(sizes[:-1]) if sizes and len(sizes) > 1 else None


def _is_by_row(node: ir.Node | None, rows: int) -> bool:
    """Whether each row of the outputs comes from the same row of the inputs."""
    if node is None or any(_rows(y) != rows for y in node.outputs):
        return False
    if node.op_type == "Split":
        return len(node.inputs) == 2 and _rows(node.inputs[0]) == rows
    known = node.op_type in (*_ELEMENTWISE, "Concat")
    return known and all(_rows(x) == rows or (x and x.shape == ir.Shape([])) for x in node.inputs)


def _scores_ranked(indices: ir.Value | None) -> int | None:
    """If these indices are a TopK's, viewed or offset, count the values that it chose among."""
    node = indices and indices.producer()
    while node and node.op_type in ("Reshape", "Add") and node.inputs[0]:
        node = node.inputs[0].producer()
    if node and node.op_type == "TopK" and (rows := _rows(scores := operand(node))):
        return rows * scores.fixed(-1)
    return None
