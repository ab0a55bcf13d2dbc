"""A detector's heads are joined first and decoded once, and not decoded one by one and joined.

Cost: each head takes a dozen small kernels.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import (
    attributes,
    constant,
    graph_pass,
    operand,
    replace,
    rewrite,
    work_on,
)
from ortops.converter.graph.shapes import concat, reshape

_UNARY = ("Exp", "Sigmoid")
_BINARY = ("Add", "Sub", "Mul", "Div")


def _rows(x: ir.Value | None) -> int | None:
    """Count the rows of [N, ..., columns], if that is fixed."""
    if not isinstance(x, Tensor) or x.shape is None or x.rank < 3 or None in x.sizes[1:]:
        return None
    return math.prod(x.fixed(axis) for axis in range(1, x.rank - 1))


def _behind_views(x: Tensor) -> Tensor:
    """Look past the Reshapes that leave each row as it is."""
    while (node := x.producer()) and node.op_type == "Reshape" and _rows(x):
        if _rows(source := operand(node)) != _rows(x) or source.sizes[-1] != x.sizes[-1]:
            break
        x = source
    return x


def _on_columns(node: ir.Node | None, *kinds: str) -> bool:
    if node is None or node.op_type not in kinds or not _rows(x := node.inputs[0]):
        return False
    usual = -1 if node.op_type == "Softmax" else 0
    return isinstance(x, Tensor) and node.attributes.get_int("axis", usual) in (-1, x.rank - 1)


@graph_pass
def cancel_splits(model: ir.Model) -> None:
    """Columns that were joined only to be split again go straight to their readers."""
    for node in list(model.graph):
        if node.graph and _on_columns(node, "Split"):
            source = _behind_views(operand(node)).producer()
            if source is None or not _on_columns(source, "Concat"):
                continue
            parts = [operand(source, position) for position in range(len(source.inputs))]
            if [x.sizes[-1] for x in parts] == [y.shape and y.shape[-1] for y in node.outputs]:
                work_on(node)
                rows = _rows(node.inputs[0])
                is_table = operand(node).rank == 3 and rows is not None
                news = [_table(part, rows) for part in parts] if is_table and rows else []
                for old, new in zip(node.outputs, news, strict=False):
                    if old.uses() or old.is_graph_output():
                        replace(old, op.Identity(new))


def _table(x: Tensor, rows: int) -> Tensor:
    return reshape(x, [x.dims[0], rows, x.fixed(-1)])


@graph_pass
def decode_together(model: ir.Model) -> None:
    @functools.cache
    def joined(*parts: Tensor) -> Tensor:
        """Return the rows of all the parts, as [N, rows, columns]."""
        if (viewed := tuple(map(_behind_views, parts))) != parts:
            return joined(*viewed)
        if (steps := _alike(parts)) is None:
            return concat([_table(part, _rows(part) or 0) for part in parts], 1)
        first = steps[0]
        if first.op_type == "Split":
            return split(*steps)[first.outputs.index(parts[0])]
        inputs = [
            _stacked(column, parts) if constant(column[0]) is not None else joined(*column)
            for column in zip(*(step.inputs for step in steps), strict=True)
        ]
        return copy(first, *inputs, **({"axis": -1} if "axis" in first.attributes else {}))

    @functools.cache
    def split(*steps: ir.Node) -> tuple[Tensor, ...]:
        widths = [y.fixed(-1) for y in steps[0].outputs if isinstance(y, Tensor)]
        return op.several(len(widths), "Split", joined(*map(operand, steps)), widths, axis=2)

    def rule(node: ir.Node) -> Tensor | None:
        if node.op_type != "Concat" or node.attributes.get_int("axis") != 1 or len(node.inputs) < 2:
            return None
        parts = [operand(node, position) for position in range(len(node.inputs))]
        if all(_rows(x) and x.rank == 3 for x in parts) and _alike([*map(_behind_views, parts)]):
            news.append((node.outputs[0], joined(*parts)))
        return None

    # Nothing is replaced before all is built, since that removes the steps that others share.
    news: list[tuple[ir.Value, Tensor]] = []
    rewrite(model, rule)
    for old, new in [(old, op.Identity(new)) for old, new in news]:
        replace(old, new)


def _alike(parts: Sequence[Tensor]) -> list[ir.Node] | None:
    """Return the parts' producers, if they are one step that works on each row by itself."""
    steps = [step for part in parts if (step := part.producer())]
    if len(steps) < len(parts) or not all(map(_is_by_row, steps)):
        return None
    signatures = {
        (
            step.op_type,
            repr(attributes(step)),
            step.outputs.index(part),
            tuple(y.shape[-1] for y in step.outputs if y.shape),
            tuple(
                x.shape[-1] if x and x.const_value is None and x.shape else 0 for x in step.inputs
            ),
        )
        for step, part in zip(steps, parts, strict=True)
    }
    return steps if len(signatures) == 1 else None


def _is_by_row(node: ir.Node) -> bool:
    if not (rows := _rows(y := node.outputs[0])) or not all(map(_rows, node.outputs)):
        return False
    if _on_columns(node, "Split"):
        return True
    if node.op_type not in (*_UNARY, *_BINARY) and not _on_columns(node, "Concat", "Softmax"):
        return False
    assert isinstance(y, Tensor)
    return all(
        (_rows(x) == rows and x.rank == y.rank)
        if (array := constant(x)) is None
        else node.op_type in _BINARY and (array.ndim < y.rank or len(array) == 1)
        for x in (operand(node, position) for position in range(len(node.inputs)))
    )


def _stacked(constants: Sequence[ir.Value | None], parts: Sequence[Tensor]) -> Array:
    """Give each part's constant a value for each of its rows, and join them."""
    arrays = [np.array(constant(value), ndmin=1) for value in constants]
    columns = max(array.shape[-1] for array in arrays)
    tables = [
        np.broadcast_to(array, (1, *map(part.fixed, range(1, part.rank - 1)), columns))
        for array, part in zip(arrays, parts, strict=True)
    ]
    return np.concatenate([table.reshape(-1, columns) for table in tables])
