"""Pick the marked rows of a table, as a list of any length or of a fixed one."""

from ortops.converter.frontends.blocks.suppression import take, top
from ortops.converter.graph import Operand, Tensor, op
from ortops.converter.graph.shapes import arange, cast, concat, expand, pad, reduce, unsqueeze


def listed(table: Tensor, marks: Tensor, otherwise: Operand | None = None) -> Tensor:
    """Return the marked entries along the first axis; if there is none, those of `otherwise`."""
    flags = cast(marks)
    if otherwise is not None:
        spare = cast(otherwise)
        flags = concat([flags, expand(1 - reduce("Max", flags, [0]), spare.dims[:1])], 0)
        table = concat([table, spare], 0)
    return op.Gather(table, op.Squeeze(op.NonZero(flags), [0])).shaped([None, *table.dims[1:]])


def padded(table: Tensor, marks: Tensor, rows: int) -> Tensor:
    """Return the first marked rows of each of [groups, rows, columns], and then rows of zeros."""
    count = marks.dims[1]
    priority = pad(cast(marks) * cast(count - arange(count)), [0], [rows])
    values, indices = top(priority, rows)
    return op.Where(unsqueeze(values, 2) > 0, take(pad(table, [0, 0], [rows, 0]), indices), 0.0)
