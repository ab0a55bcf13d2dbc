"""Plan a copy for gather_cpu.cl: tiles that stay in the cache, blocks that fit in registers."""

import struct

from ortops.kernels.opencl.tiling import Plan, TiledAxis, grow_tile, pack_grid

_TILE_BYTES = 256 * 1024
_TARGET_RUN = 384
_VECTOR = 8
_USUAL_RANK = 6  # up to this, layouts of any rank share one build of the kernel


def plan(axes: list[TiledAxis], word: int) -> Plan:
    grow_tile(axes, _TILE_BYTES // word, _TARGET_RUN, _VECTOR)
    none = TiledAxis(1, 0, 0)
    along = axes[0]
    across = next((axis for axis in axes[1:] if axis.source == 1), none)
    long_across, long_along = across.extent >= _VECTOR, along.extent >= _VECTOR
    pitches = along.source, across.target
    if long_along and along.source == 1:  # whole rows
        block, across = (1, _VECTOR), [*axes, none][1]
    elif long_along and long_across:  # a transposition
        block = _VECTOR, _VECTOR
    elif long_along and along.source == across.extent:  # a few interleaved rows part
        block, pitches = (across.extent, _VECTOR), (_VECTOR, across.target)
    elif long_across and across.target == along.extent:  # a few rows interleave
        block, pitches = (_VECTOR, along.extent), (along.source, _VECTOR)
    else:  # word by word, with long loops innermost
        block = 1, 1
        along, across, *_ = [*sorted(axes, key=lambda axis: axis.extent < _VECTOR), none]
    others = [axis for axis in axes if axis.extent > 1 and axis not in (along, across)]
    loops = [struct.pack("3q", a.extent, a.source, a.target) for a in (along, across, *others)]
    grid = pack_grid(axes)
    grid_rank, tile_rank = max(_USUAL_RANK, len(grid)), max(_USUAL_RANK, len(loops))
    macros = {"ACROSS": block[0], "ALONG": block[1], "GRID_RANK": grid_rank, "TILE_RANK": tile_rank}
    packed = struct.pack("4q", *pitches, len(grid), len(loops))
    packed += _array(grid, grid_rank) + _array(loops, tile_rank)
    return Plan("gather_cpu", macros, 1, packed)


def _array(items: list[bytes], size: int) -> bytes:
    return b"".join(items).ljust(size * len(items[0]), b"\0")
