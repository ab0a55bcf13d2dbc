"""Copy a layout with NumPy: tile by tile, so that the source stays in the cache, and on threads."""

import _thread
import contextlib
import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortops.kernels.layout import Layout
from ortops.kernels.machine import core_count
from ortops.kernels.tiling import grow_tile, in_words

_NATIVE = {1: "u1", 2: "u2", 4: "u4", 8: "u8", 16: "c16"}  # these copy faster than raw bytes
_LONG_RUN = 1024  # bytes; enough to pay for a turn of NumPy's outer loop
_TILE_BYTES = 2**20
_STAGED_BYTES = 360_000  # with its copy and the target, such a tile fits the second-level cache
_TARGET_RUN = 256  # elements; as many lines of the source stay in the first-level cache
_SHORT_AXIS = 6
_CACHE_LINE, _CACHE_WAYS = 64, 8
_BYTES_FOR_A_THREAD = 3 * 2**19
_MOST_THREADS = 8  # more only wait for memory


class _Tiles(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: np.dtype[Any]  # a whole run of bytes, so that short rows move in one step
    tiles: list[list[Any]]  # each as the indices of its pieces
    staged: bool  # each is first read in the source's order, which the processor can prefetch


def gather(layout: Layout, source: NDArray[Any], target: NDArray[Any]) -> None:
    """Fill `target` with the bytes that `layout` visits in `source`. Both are C-contiguous."""
    shape, strides, element, tiles, staged = _cut(layout)
    read, write = np.ndarray(shape, element, source, 0, strides), np.ndarray(shape, element, target)
    if element.kind == "u" and strides[-1] == 2 * element.itemsize <= 8 and _casts(shape):
        # Every other word, as in Reorg: casting pairs down is vectorised, and a strided copy not.
        # The last pair might end past the source, so one slice is copied plainly.
        last: Any = (slice(None),) * (axis := shape.index(max(shape)))
        write[(*last, -1)] = read[(*last, -1)]
        write = write[(*last, slice(shape[axis] - 1))]
        read = np.ndarray(write.shape, f"u{strides[-1]}", source, 0, strides)
    pending, errors = iter(tiles), list[MemoryError]()

    def copy(working: _thread.LockType) -> None:
        with working:
            try:
                for tile in pending:
                    for piece in tile:
                        write[piece] = read[piece].copy("K") if staged else read[piece]
            except MemoryError as error:  # on another thread, it would leave a hole unnoticed
                errors.append(error)

    wanted = target.nbytes // _BYTES_FOR_A_THREAD
    count = min(wanted, core_count(), _MOST_THREADS) if wanted > 1 else 1
    locks = [_thread.allocate_lock() for _ in range(count)]
    # On a busy machine a thread starts late. `threading` would wait for that, and a pool's threads
    # would be in the way of a fork.
    with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
        for lock in locks[1:]:
            _thread.start_new_thread(copy, (lock,))
    for lock in locks:  # do the work, then wait for those that took a part of it
        copy(lock)
    if errors:
        raise errors[0]


def _casts(shape: tuple[int, ...]) -> bool:
    return np.little_endian and shape[-1] > _SHORT_AXIS


@lru_cache(maxsize=1024)
def _cut(layout: Layout) -> _Tiles:
    word = layout[-1].length if layout[-1].length <= _LONG_RUN else 1
    axes = in_words(layout, word)
    last, size = axes[0], word * math.prod(axis.length for axis in axes)
    short = word <= 16 and last.length <= _SHORT_AXIS
    turning = word <= 16 and not short and last.source * word >= _CACHE_LINE
    staged = turning and size > _STAGED_BYTES
    grow_tile(axes, (_STAGED_BYTES if staged else _TILE_BYTES) // word, _TARGET_RUN, 1)
    axes.reverse()
    cuts = [[slice(i, i + a.extent) for i in range(0, a.length, a.extent)] for a in axes]
    ends: list[Any] = []
    if short:  # NumPy's inner loop would start again every few elements
        ends = list(range(last.length))
    elif turning and not staged and last.source * word % 2048 == 0:  # reads share a few cache sets
        ends = [slice(i, i + _CACHE_WAYS) for i in range(0, last.length, _CACHE_WAYS)]
    tiles = [[(*tile[:-1], end) for end in ends or tile[-1:]] for tile in itertools.product(*cuts)]
    shape, strides = tuple(a.length for a in axes), tuple(a.source * word for a in axes)
    return _Tiles(shape, strides, np.dtype(_NATIVE.get(word, f"V{word}")), tiles, staged)
