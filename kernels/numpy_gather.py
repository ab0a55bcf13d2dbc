"""Copy a layout with NumPy: tile by tile, so that the source stays in the cache, and on threads."""

import contextlib
import itertools
import os
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortops.kernels.layout import Layout
from ortops.kernels.tiling import grow_tile, in_words

_NATIVE = {1: "u1", 2: "u2", 4: "u4", 8: "u8", 16: "c16"}  # these copy faster than raw bytes
_LONG_RUN = 1024  # bytes; enough to pay for a turn of NumPy's outer loop
_TILE_BYTES = 2**20
_TARGET_RUN = 256  # elements; as many lines of the source stay in the first-level cache
_CACHE_WAYS = 8
_BYTES_FOR_A_THREAD = 3 * 2**19  # starting one takes about 0.1 ms
_MOST_THREADS = 8  # more only wait for memory


class _Tiles(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: np.dtype[Any]  # a whole run of bytes, so that short rows move in one step
    tiles: list[list[Any]]  # each as the indices of its pieces


def gather(layout: Layout, source: NDArray[Any], target: NDArray[Any]) -> None:
    """Fill `target` with the bytes that `layout` visits in `source`. Both are C-contiguous."""
    shape, strides, element, tiles = _cut(layout)
    read, write = np.ndarray(shape, element, source, 0, strides), np.ndarray(shape, element, target)
    pending = iter(tiles)

    def copy() -> None:
        for tile in pending:
            for piece in tile:
                write[piece] = read[piece]

    # Threads that outlived the call would be in the way of a fork.
    helpers = []
    if (wanted := target.nbytes // _BYTES_FOR_A_THREAD) > 1:
        with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
            for _ in range(min(wanted, _cores(), _MOST_THREADS) - 1):
                (helper := threading.Thread(target=copy)).start()
                helpers.append(helper)
    copy()
    for helper in helpers:
        helper.join()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1024)
def _cut(layout: Layout) -> _Tiles:
    word = layout[-1].length if layout[-1].length <= _LONG_RUN else 1
    axes = in_words(layout, word)
    last, narrow = axes[0], word <= 16
    # Reads that lie a multiple of 2 KiB apart share a few cache sets.
    aliased = narrow and last.source * word % 2048 == 0 and last.length <= 4096
    grow_tile(axes, _TILE_BYTES // word, _CACHE_WAYS if aliased else _TARGET_RUN, _CACHE_WAYS)
    axes.reverse()
    cuts = [[slice(i, i + a.extent) for i in range(0, a.length, a.extent)] for a in axes]
    tiles: list[list[Any]] = [[tile] for tile in itertools.product(*cuts)]
    if narrow and last.length <= 6:  # NumPy's inner loop would start again every few elements
        tiles = [[(*tile[:-1], i) for i in range(last.length)] for [tile] in tiles]
    elif aliased:
        whole = range(last.length)
        tiles = [
            [(*tile[:-1], slice(i, i + _CACHE_WAYS)) for i in whole[tile[-1]][::_CACHE_WAYS]]
            for [tile] in tiles
        ]
    shape, strides = tuple(a.length for a in axes), tuple(a.source * word for a in axes)
    return _Tiles(shape, strides, np.dtype(_NATIVE.get(word, f"V{word}")), tiles)
