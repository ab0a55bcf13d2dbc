"""Size arithmetic and data movement that work alike on known and on symbolic sizes."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir

from ortops.converter.graph.checks import require, require_same_axis
from ortops.converter.graph.tensor import Dim, Operand, Tensor, current, op
from ortops.errors import ConversionError

FLOAT, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL


def product(dims: Iterable[Dim]) -> Dim:
    dims = list(dims)
    result: Dim = math.prod(dim for dim in dims if isinstance(dim, int))
    for dim in dims:
        if isinstance(dim, Tensor):
            result = dim * result
    return result


def minimum(a: Dim, b: Dim) -> Dim:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else op.Min(a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else op.Max(a, b)


def cast(x: Operand, dtype: ir.DataType = FLOAT) -> Tensor:
    """Cast a tensor, a size or a list of sizes."""
    return op.Cast(x, to=int(dtype))


def arange(count: Dim) -> Tensor:
    limit = op.Squeeze(count, [0]) if isinstance(count, Tensor) else count
    numbers = op.Range(0, limit, 1).shaped([count])
    numbers.is_count = True
    return numbers


def nchw(x: Tensor) -> tuple[Dim, Dim, Dim, Dim]:
    if x.rank != 4:
        raise ConversionError(f"it needs an input of four axes, not {x.shape}")
    batch, channels, height, width = x.dims
    return batch, channels, height, width


def reshape(x: Tensor, dims: Sequence[Dim]) -> Tensor:
    if tuple(dims) == x.dims:
        return x
    known = [dim for dim in dims if isinstance(dim, int)]
    if len(known) == len(dims) and None not in x.sizes and math.prod(known) != product(x.dims):
        raise ConversionError(f"the shape {x.shape} cannot be viewed as {known}")
    # Reshape's 0 copies a size, which keeps the target constant when only the batch is symbolic.
    copied = [axis for axis, own in enumerate(x.dims) if isinstance(own, Tensor)]
    target = [0 if a in copied and dim is x.dims[a] else dim for a, dim in enumerate(dims)]
    return op.Reshape(x, target or np.zeros(0, np.int64)).shaped(dims)


def flatten(x: Tensor, start: int = 1, stop: int | None = None) -> Tensor:
    """Merge the axes from `start` up to, but without, `stop`."""
    stop = x.rank if stop is None else stop
    dims = [*x.dims[:start], product(x.dims[start:stop]), *x.dims[stop:]]
    if start == 1 and stop == x.rank > 2:
        return op.Flatten(x, axis=1).shaped(dims)
    return reshape(x, dims)


def transpose(x: Tensor, *order: int) -> Tensor:
    return x if list(order) == sorted(order) else op.Transpose(x, perm=list(order))


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    return op.Unsqueeze(x, list(axes)) if axes else x


def expand(x: Operand, dims: Sequence[Dim]) -> Tensor:
    return op.Expand(x, list(dims)).shaped(dims)


def _shown(size: Dim) -> object:
    return size.symbol or "some" if isinstance(size, Tensor) else size


def narrow(x: Tensor, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Tensor:
    """Take `length` entries along an axis."""
    axis = x.axis(axis)
    size, stop = x.dims[axis], start + length if step == 1 else (length - 1) * step + (start + 1)
    for value, least in ((size, stop), (start, 0), (length, 1)):
        require(value, least, f"it reads {_shown(stop)} entries of axis {axis} of {x.shape}")
    if isinstance(length, int) and length == size and isinstance(stop, int):
        return x
    dims = [length if index == axis else dim for index, dim in enumerate(x.dims)]
    return op.Slice(x, [start], [stop], [axis], [step]).shaped(dims)


def split(x: Tensor, lengths: Sequence[Dim], axis: int) -> tuple[Tensor, ...]:
    axis = x.axis(axis)
    if len(lengths) == 1:
        return (x,)
    for length in (length for length in lengths if isinstance(length, Tensor)):
        require(length, 1, "a part is empty")
    parts = op.several(len(lengths), "Split", x, list(lengths), axis=axis)
    return tuple(
        part.shaped([*x.dims[:axis], length, *x.dims[axis + 1 :]])
        for part, length in zip(parts, lengths, strict=True)
    )


def check_joinable(parts: Sequence[Tensor], apart_from: int | None = None) -> None:
    """Refuse tensors whose shapes differ on any axis but one."""
    columns = enumerate(zip(*(part.sizes for part in parts), strict=False))
    if len({part.rank for part in parts}) > 1 or any(
        len(set(sizes) - {None}) > 1 for axis, sizes in columns if axis != apart_from
    ):
        shapes = " and ".join(str(part.shape) for part in parts)
        raise ConversionError(f"the shapes {shapes} do not join; check its inputs and their size")
    if apart_from is None:  # Concat checks for itself, but arithmetic would broadcast
        for part, axis in itertools.product(parts[1:], range(parts[0].rank)):
            require_same_axis(parts[0], part, axis, "the shapes do not join")


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    check_joinable(parts, apart_from=axis)
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=axis)


def pad(x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: float = 0.0) -> Tensor:
    """Pad the last axes, as many as the lists are long."""
    if all(amount == 0 for amount in (*before, *after)):
        return x
    rest = [0] * (x.rank - len(before))
    before, after = [*rest, *before], [*rest, *after]
    dims = [dim + low + high for dim, low, high in zip(x.dims, before, after, strict=True)]
    return op.Pad(x, [*before, *after], value).shaped(dims)


def reduce(kind: str, x: Tensor, axes: Iterable[int], *, keep: bool = True) -> Tensor:
    """Apply ReduceSum, ReduceMax or their kin, whose axes became an input at different opsets."""
    if not (axes := list(axes)):
        return x
    if kind == "Sum" or current().opset >= 18:
        return op.several(1, f"Reduce{kind}", x, axes, keepdims=int(keep))[0]
    return op.several(1, f"Reduce{kind}", x, axes=axes, keepdims=int(keep))[0]
