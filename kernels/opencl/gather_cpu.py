"""Plan a copy for gather_cpu.cl: tiles that stay in the cache, blocks that fit in registers."""

import struct

from ortops.kernels.opencl.packing import Plan, pack_grid
from ortops.kernels.tiling import TiledAxis, grow_tile, tile_count, volume

_TILE_BYTES = 256 * 1024
_TARGET_RUN = 384
_VECTOR = 8
_WORTH_A_BUILD = 4096  # words; smaller copies all share the build with blocks of one word
_USUAL_RANK = 6  # up to this, layouts of any rank share one build of the kernel


def plan(axes: list[TiledAxis], word: int) -> Plan:
    grow_tile(axes, _TILE_BYTES // word, _TARGET_RUN, _VECTOR)
    none = TiledAxis(1, 0, 0)
    along = axes[0]
    across = next((axis for axis in axes[1:] if axis.source == 1), none)
    side = _VECTOR if volume(axes) >= _WORTH_A_BUILD else 1
    block = {axis: min(axis.extent, side) for axis in (along, across)}

    # A block moves as vectors if each of its sides is a vector long, or has its rows end to end.
    source_dense, target_dense = along.source == block[across], across.target == block[along]
    source_pitch = _VECTOR if source_dense else along.source
    target_pitch = _VECTOR if target_dense else across.target
    vectorised = (
        _VECTOR in block.values()
        and (block[across] == _VECTOR or source_dense)
        and (block[along] == _VECTOR or target_dense)
    )
    pitches = (source_pitch, target_pitch) if vectorised else (along.source, across.target)

    moving = [a for a in dict.fromkeys([*block, *axes]) if a.extent > block.get(a, 1)]
    loops = [
        struct.pack("4q", axis.extent, block.get(axis, 1), axis.source, axis.target)
        for axis in moving + [none] * (2 - len(moving))
    ]
    grid = pack_grid(axes)
    grid_rank, tile_rank = max(_USUAL_RANK, len(grid)), max(_USUAL_RANK, len(loops))
    macros = {
        "ACROSS": block[across],
        "ALONG": block[along],
        "VECTORISED": int(vectorised),
        "GRID_RANK": grid_rank,
        "TILE_RANK": tile_rank,
    }
    packed = struct.pack("4q", *pitches, len(grid), len(loops))
    packed += _array(grid, grid_rank) + _array(loops, tile_rank)
    return Plan("gather_cpu", macros, tile_count(axes), 1, packed)


def _array(items: list[bytes], size: int) -> bytes:
    return b"".join(items).ljust(size * len(items[0]), b"\0")
