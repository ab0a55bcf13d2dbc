"""Memory for results. Touching new pages takes longer than the copy, so large blocks are reused."""

import contextlib
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_REUSED_BYTES = range(2**20, 2**27 + 1)
_CACHE_LINE = 64
_idle: deque[NDArray[np.uint8]] = deque(maxlen=2)  # the blocks of the last results to be freed


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`. Its memory serves again only once no array or buffer refers to it."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes not in _REUSED_BYTES:
        return np.empty(shape, dtype)
    block = _block(nbytes)
    # Views hold on to the first array whose base is not an array, so that one dies last.
    lease = np.frombuffer(block.data, np.uint8)
    weakref.finalize(lease, _idle.append, block).atexit = False
    return np.ndarray(shape, dtype, lease)


def _block(nbytes: int) -> NDArray[np.uint8]:
    with contextlib.suppress(IndexError):  # another thread took the last
        for _ in range(len(_idle)):
            if nbytes <= len(block := _idle.pop()) <= nbytes * 5 // 4:
                return block
            _idle.appendleft(block)
    block = np.empty(nbytes + _CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % _CACHE_LINE :]
