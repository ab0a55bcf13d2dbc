"""Permute, and Reorg, which is a permutation of a view."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ortops.kernels import numpy_gather, results
from ortops.kernels.backends import Backend, HostJob, check_name, on_host
from ortops.kernels.layout import Layout, byte_layout

if TYPE_CHECKING:
    from pyopencl import CommandQueue
    from pyopencl.array import Array

Tensor = TypeVar("Tensor", NDArray[Any], "Array")
Shape = tuple[int, ...]

# Below this many bytes, nothing beats NumPy's own transposed copy.
_TINY = 32 * 1024


class _Move(NamedTuple):
    """View the input as `view`, put the axes in `order`, and view the copy as `result`."""

    view: Shape
    order: Shape
    result: Shape


def permute(x: Tensor, order: Iterable[int], *, backend: Backend = "auto") -> Tensor:
    """Reorder the axes into a new C-contiguous array. Axes left out follow in sequence."""
    try:
        axes = tuple(map(operator.index, order))
    except TypeError:
        raise ValueError(f"order must be a sequence of integers, not {order!r}") from None
    array = _as_array(x)
    result: Tensor = _apply(_permutation(array.shape, axes), array, backend)
    return result


def reorg(x: Tensor, stride: int, *, reverse: bool = False, backend: Backend = "auto") -> Tensor:
    """Darknet's shuffle of (N, C, H, W) into (N, C*s*s, H/s, W/s), where s is the stride.

    `reverse` gives (N, C/s/s, H*s, W*s). As in Darknet, it restores the shape but not the order.
    """
    if not isinstance(stride, (int, np.integer)) or stride < 1:
        raise ValueError(f"stride must be a positive integer, not {stride!r}")
    array = _as_array(x)
    result: Tensor = _apply(_shuffle(array.shape, int(stride), bool(reverse)), array, backend)
    return result


@lru_cache(maxsize=1024)
def _permutation(shape: Shape, order: Shape) -> _Move:
    rest = tuple(axis for axis in range(len(shape)) if axis not in order)
    if len(order) + len(rest) != len(shape):
        raise ValueError(f"order {order} must hold distinct axes of shape {shape}, counted from 0")
    return _Move(shape, order + rest, tuple(shape[axis] for axis in order + rest))


@lru_cache(maxsize=1024)
def _shuffle(shape: Shape, s: int, reverse: bool) -> _Move:
    if len(shape) != 4:
        raise ValueError(f"Reorg needs an (N, C, H, W) input, not shape {shape}")
    n, c, h, w = shape
    if c % s**2:
        raise ValueError(f"stride {s} needs channels divisible by {s**2}, not shape {shape}")
    if reverse:
        return _Move((n, s, s, c // s**2, h, w), (0, 3, 4, 1, 5, 2), (n, c // s**2, h * s, w * s))
    if h % s or w % s:
        raise ValueError(f"stride {s} must divide the height and width of shape {shape}")
    return _Move((n, c // s**2, h, s, w, s), (0, 3, 5, 1, 2, 4), (n, c * s**2, h // s, w // s))


@lru_cache(maxsize=1024)
def _layout(move: _Move, itemsize: int, strides: Shape | None = None) -> Layout:
    """The layout of a move whose view has these strides, or else is C-contiguous."""
    view, order, _ = move
    strides = strides or tuple(itemsize * math.prod(view[i + 1 :]) for i in range(len(view)))
    return byte_layout((view[i] for i in order), (strides[i] for i in order), itemsize)


def _as_array(x: Any) -> Any:
    # Nobody holds a device's array unless PyOpenCL is loaded already.
    device_array = getattr(sys.modules.get("pyopencl.array"), "Array", ())
    return x if isinstance(x, device_array) else np.asarray(x)


def _apply(move: _Move, x: Any, backend: Backend) -> Any:
    resident = not isinstance(x, np.ndarray)
    check_name(backend, resident=resident)
    return _move_on_device(move, x) if resident else _move_on_host(move, x, backend)


def _move_on_host(move: _Move, x: NDArray[Any], backend: Backend) -> NDArray[Any]:
    if backend == "opencl":
        if x.dtype.hasobject:
            raise ValueError(f"OpenCL cannot move Python objects, as in dtype {x.dtype}")
        x = np.asarray(x, order="C")
    elif x.nbytes < _TINY or x.dtype.hasobject or not x.flags.c_contiguous:
        return x.reshape(move.view).transpose(move.order).copy().reshape(move.result)
    layout = _layout(move, x.itemsize)
    result, nbytes = results.empty(move.result, x.dtype), x.nbytes

    def with_opencl(queue: CommandQueue) -> None:
        from ortops.kernels.opencl import gather

        gather.host_to_host(queue, layout, x, result)

    def warm_up(queue: CommandQueue) -> None:
        from ortops.kernels.opencl import gather

        gather.warm_up(queue, layout, nbytes)

    with_numpy = partial(numpy_gather.gather, layout, x, result)
    on_host(backend, HostJob(layout, nbytes, with_numpy, with_opencl, warm_up))
    return result


def _move_on_device(move: _Move, x: Array) -> Array:
    from ortops.kernels.opencl import gather

    if x.flags.c_contiguous:
        return gather.on_device(_layout(move, x.dtype.itemsize), x, move.result)
    if move.view == x.shape:
        return gather.on_device(_layout(move, x.dtype.itemsize, x.strides), x, move.result)
    return _move_on_device(move, permute(x, ()))  # only a packed array has the other view
