"""Copy a layout with NumPy, steering around the cases where its own loop is slow."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortops.kernels.layout import Layout

_NATIVE = {1: "u1", 2: "u2", 4: "u4", 8: "u8", 16: "c16"}  # these copy faster than raw bytes
_LONG_RUN = 1024  # bytes; enough to pay for a turn of NumPy's outer loop


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: np.dtype[Any]  # a whole run of bytes, so that short rows move in one step
    pieces: list[Any]


def gather(layout: Layout, source: NDArray[Any], target: NDArray[Any]) -> None:
    """Fill `target` with the bytes that `layout` visits in `source`. Both are C-contiguous."""
    shape, strides, element, pieces = _plan(layout)
    read, write = np.ndarray(shape, element, source, 0, strides), np.ndarray(shape, element, target)
    for piece in pieces:
        write[piece] = read[piece]


@lru_cache(maxsize=1024)
def _plan(layout: Layout) -> _Plan:
    axes, run = layout[:-1], layout[-1].length
    if run > _LONG_RUN:
        axes, run = layout, 1
    pieces: list[Any] = [...]
    if axes and run <= 16:
        length, stride = axes[-1]
        if length <= 6:  # NumPy's inner loop would start again every few elements
            pieces = [np.s_[..., i] for i in range(length)]
        elif stride % 2048 == 0 and length <= 4096:  # its reads would share a few cache sets
            pieces = [np.s_[..., i : i + 8] for i in range(0, length, 8)]
    element = np.dtype(_NATIVE.get(run, f"V{run}"))
    return _Plan(tuple(a.length for a in axes), tuple(a.stride for a in axes), element, pieces)
