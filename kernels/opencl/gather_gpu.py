"""Plan a copy for gather_gpu.cl: the tile, the two walks through it, and the vector widths."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ortops.kernels.opencl.tiling import (
    WORD_TYPES,
    Plan,
    TiledAxis,
    grow_tile,
    pack_grid,
    source_order,
    volume,
)

# A broken run costs more in the target than in the source, so the target gets the longer one.
_TARGET_RUN = 160
_SECTOR_BYTES = 32
_CACHED_TILES = 256  # this many tiles later, a cache line is still at hand
_WARP = 32
_BANKS, _BANK_BYTES = 32, 4
_GAP_SHIFTS = range(5, 13)
_VECTOR_TYPES = WORD_TYPES | {8: "uint2", 16: "uint4"}


class _Level(NamedTuple):
    """A `Level` of the kernel, with both jumps in words."""

    period: int
    jump: int
    staged_jump: int


def plan(axes: list[TiledAxis], word: int, address: int, group_limit: int) -> Plan:
    """`address` is that of the source's first word, in words."""
    per_item, widest = min(16, 64 // word), min(4, 16 // word)
    capacity = group_limit * per_item
    grow_tile(axes, capacity, min(_TARGET_RUN, capacity), _SECTOR_BYTES // word)
    words, by_source = volume(axes), source_order(axes)

    staged = {axis: volume(by_source[:i]) for i, axis in enumerate(by_source)}
    reading = _walk([(axis.extent, axis.source, 0) for axis in by_source])
    writing = _walk([(axis.extent, axis.target, staged[axis]) for axis in axes])
    read = math.gcd(widest, words, address, _alignment(reading, {a: a.source for a in axes}))
    write = math.gcd(widest, words, _alignment(writing, {a: a.target for a in axes}))

    gap = max(1, _BANK_BYTES // word)
    stores = [lane * read for lane in range(_WARP)]
    loads = [sum(lane * write // p * jump for p, _, jump in writing) for lane in range(_WARP)]
    gap_shift = min(
        _GAP_SHIFTS,
        key=lambda shift: sum(
            _bank_conflicts((slot + (slot >> shift) * gap) * word for slot in slots)
            for slots in (stores, loads)
        ),
    )

    grid = pack_grid(_grid_order(axes))
    span = word * sum((axis.extent - 1) * max(axis.source, axis.target) for axis in axes)
    macros = {
        "GRID_RANK": len(grid),
        "PER_ITEM": per_item,
        "READ": read,
        "READ_TYPE": _VECTOR_TYPES[read * word],
        "READ_LEVELS": len(reading),
        "WRITE": write,
        "WRITE_TYPE": _VECTOR_TYPES[write * word],
        "WRITE_LEVELS": len(writing),
        "GAP": gap,
        "STAGED_WORDS": capacity + (capacity >> _GAP_SHIFTS[0]) * gap,
        "INDEX": "uint" if span < 2**32 and all(axis.source >= 0 for axis in axes) else "long",
    }
    levels = [_pack(level, word, capacity) for level in reading + writing]
    packed = b"".join([*grid, *levels, struct.pack("2I", words, gap_shift)])
    group_size = min(math.ceil(words / per_item / _WARP) * _WARP, group_limit)
    return Plan("gather_gpu", macros, group_size, packed)


def _grid_order(axes: list[TiledAxis]) -> list[TiledAxis]:
    """Run tiles that share cache lines, in the target or in the source, close together in time."""
    order = []
    split = ([axis for axis in side if axis.tiles > 1] for side in (axes, source_order(axes)))
    for target, source in zip(*split, strict=True):
        too_long = target.tiles > max(_CACHED_TILES, source.tiles)
        order += [source, target] if too_long else [target, source]
    return list(dict.fromkeys(order)) or axes


def _walk(axes: list[tuple[int, int, int]]) -> list[_Level]:
    """The levels of a walk along axes of (extent, stride, staged stride), innermost first."""
    levels: list[_Level] = []
    period, end, staged_end = 1, 0, 0
    for extent, stride, staged in axes:
        if extent > 1:
            if (stride, staged) != (end, staged_end) or not levels:  # or it continues the last
                levels.append(_Level(period, stride - end, staged - staged_end))
            period, end, staged_end = period * extent, stride * extent, staged * extent
    return levels or [_Level(1, 1, 1)]


def _alignment(walk: list[_Level], strides: dict[TiledAxis, int]) -> int:
    """A number of words that divides the start and the length of each run, in every tile."""
    first, *others = walk
    breaks = [math.gcd(period, jump) for period, jump, _ in others if jump]
    corners = [step * math.gcd(a.extent, a.length) for a, step in strides.items() if a.tiles > 1]
    return math.gcd(*breaks, *corners) if first.jump == 1 else 1


def _bank_conflicts(addresses: Iterable[int]) -> int:
    """The turns that local memory needs to serve one warp."""
    cells = {address // _BANK_BYTES for address in addresses}
    return max(Counter(cell % _BANKS for cell in cells).values())


def _pack(level: _Level, word: int, capacity: int) -> bytes:
    shift = (capacity * level.period).bit_length()  # exact for every index in the tile
    multiplier = math.ceil(2**shift / level.period)
    return struct.pack("qi2I4x", level.jump * word, level.staged_jump, multiplier, shift)
