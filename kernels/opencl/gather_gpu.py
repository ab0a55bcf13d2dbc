"""Plan a copy for gather_gpu.cl: the tile, the two walks through it, and the vector widths."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ortops.kernels.opencl.packing import WORD_TYPES, Plan, pack_grid
from ortops.kernels.tiling import TiledAxis, grow_tile, source_order, tile_count, volume

# By the word's bytes. Narrow words are bound by instructions, so a work item takes more of them.
_WORDS_PER_ITEM = {1: 32, 2: 32, 4: 16, 8: 8}
_WIDEST_VECTOR = {1: 8, 2: 8, 4: 4, 8: 2}
_NARROW_BYTES = 4  # aligned vectors of up to this size give way to ragged runs
_FEWEST_VECTORS = 4  # in a ragged run, or its ends would be most of the work
# A broken run costs more in the target than in the source, so the target gets the longer one.
_TARGET_RUN = {1: 280, 2: 280, 4: 160, 8: 160}
_SECTOR_BYTES = 32
_CACHED_TILES = 256  # this many tiles later, a cache line is still at hand
_WARP = 32
_BANKS, _BANK_BYTES = 32, 4
_DRIVERS_BYTES = 64  # of local memory, which a driver may keep for itself
_GAP_SHIFTS = range(5, 13)
_VECTOR_TYPES = WORD_TYPES | {8: "uint2", 16: "uint4"}


class _Level(NamedTuple):
    """A `Level` of the kernel, with both jumps in words."""

    period: int
    jump: int
    staged_jump: int


class _Runs(NamedTuple):
    """How one side of a tile moves in vectors."""

    width: int  # of a vector, in words
    length: int  # of a run, in words
    number: int
    vectors: int  # in each run
    ragged: bool = False  # the runs start and end within aligned vectors


def plan(
    axes: list[TiledAxis], word: int, address: int, group_limit: int, local_bytes: int
) -> Plan:
    """`address` is that of the source's first word, in words."""
    capacity = group_limit * _WORDS_PER_ITEM[word]
    while True:
        found, needed = _plan([replace(axis) for axis in axes], word, address, capacity)
        if needed + _DRIVERS_BYTES <= local_bytes or capacity == 1:
            return found
        capacity //= 2


def _plan(axes: list[TiledAxis], word: int, address: int, capacity: int) -> tuple[Plan, int]:
    """A plan for tiles of up to so many words, and its bytes of local memory."""
    grow_tile(axes, capacity, min(_TARGET_RUN[word], capacity), _SECTOR_BYTES // word)
    by_source = source_order(axes)
    read = _runs({axis: axis.source for axis in by_source}, word, address, overhang=True)
    write = _runs({axis: axis.target for axis in axes}, word, 0, overhang=False)
    staged, slots = _stage(by_source, read)
    reading = _walk([(axis.extent, axis.source, staged[axis]) for axis in by_source])
    writing = _walk([(axis.extent, axis.target, staged[axis]) for axis in axes])

    gap = max(1, _BANK_BYTES // word)
    warps = _first_slots(reading, read), _first_slots(writing, write)
    gap_shift = min(
        _GAP_SHIFTS,
        key=lambda shift: sum(
            _bank_conflicts((slot + (slot >> shift) * gap) * word for slot in warp)
            for warp in warps
        ),
    )
    slots = _round_up(max(slots, capacity), max(1, capacity // 4))  # so that builds are shared
    slots += (slots >> _GAP_SHIFTS[0]) * gap

    per_item = _WORDS_PER_ITEM[word]
    group_size = _round_up(math.ceil(volume(axes) / per_item), _WARP)
    group_size = min(group_size, math.ceil(capacity / per_item))
    grid = pack_grid(_grid_order(axes))
    span = word * sum((axis.extent - 1) * max(axis.source, axis.target) for axis in axes)
    straight = write.length if write.ragged else write.width
    macros = {
        "GRID_RANK": len(grid),
        **_macros("READ", read, reading, word, group_size),
        **_macros("WRITE", write, writing, word, group_size),
        "WRITE_EVENLY": int(all(level.period % straight == 0 for level in writing[1:])),
        "CELL": WORD_TYPES[max(word, min(read.width * word, _BANK_BYTES))],
        "GAP": gap,
        "STAGED_WORDS": slots,
        "INDEX": "uint" if span < 2**32 and all(axis.source >= 0 for axis in axes) else "long",
    }
    packed = [*grid]
    for period, jump, staged_jump in reading + writing:
        packed.append(struct.pack("qi2I4x", jump * word, staged_jump, *_inverse(period, capacity)))
    for runs in read, write:
        last, per_run = runs.number * runs.vectors - 1, runs.vectors
        packed.append(struct.pack("5I", runs.length, per_run, *_inverse(per_run, capacity), last))
    packed.append(struct.pack("I4x", gap_shift))
    return Plan("gather_gpu", macros, tile_count(axes), group_size, b"".join(packed)), slots * word


def _runs(strides: dict[TiledAxis, int], word: int, address: int, *, overhang: bool) -> _Runs:
    """The widest vectors for the side that has these strides, innermost first.

    With `overhang`, they cover a ragged run; without, they lie inside it.
    """
    walk, words = _walk([(a.extent, step, 0) for a, step in strides.items()]), volume(strides)
    widest = _WIDEST_VECTOR[word]
    width = math.gcd(widest, words, address, _alignment(walk, strides))
    run = 1 if walk[0].jump != 1 else walk[1].period if walk[1:] else words
    if width * word <= _NARROW_BYTES and run >= _FEWEST_VECTORS * widest:
        vectors = (run + 2 * (widest - 1) * overhang) // widest
        return _Runs(widest, run, words // run, vectors, ragged=True)
    return _Runs(width, words, 1, words // width)


def _stage(by_source: list[TiledAxis], read: _Runs) -> tuple[dict[TiledAxis, int], int]:
    """The strides in local memory, and the words that the tile takes there.

    Ragged runs keep their place within a vector, and lie far enough apart for their overhangs.
    """
    strides, size = {}, 1
    for index, axis in enumerate(by_source):
        strides[axis] = size
        if read.ragged and volume(by_source[:index]) >= read.length:
            strides[axis] += read.width - 1
            strides[axis] += (axis.source - strides[axis]) % read.width
        size += strides[axis] * (axis.extent - 1)
    return strides, size + 2 * read.width * read.ragged


def _first_slots(walk: list[_Level], runs: _Runs) -> list[int]:
    """Where in local memory the vectors of the first warp start."""
    places = (divmod(lane, runs.vectors) for lane in range(_WARP))
    starts = (run * runs.length + vector * runs.width for run, vector in places)
    return [sum(start // period * jump for period, _, jump in walk) for start in starts]


def _macros(side: str, runs: _Runs, walk: list[_Level], word: int, items: int) -> dict[str, object]:
    return {
        side: runs.width,
        f"{side}_TYPE": _VECTOR_TYPES[runs.width * word],
        f"{side}_LEVELS": len(walk),
        f"{side}_RAGGED": int(runs.ragged),
        f"{side}_ROUNDS": math.ceil(runs.number * runs.vectors / items),
    }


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


def _inverse(divisor: int, capacity: int) -> tuple[int, int]:
    """A multiplier and a shift that divide every index in the tile exactly."""
    shift = (capacity * divisor).bit_length()
    return math.ceil(2**shift / divisor), shift


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
