"""What the host prepares for a kernel: its macros, and the structs of common.cl as bytes."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from ortops.kernels.tiling import TiledAxis

WORD_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


class Plan(NamedTuple):
    """How a gather kernel is built and launched, with one work group for each tile."""

    kernel: str
    macros: Mapping[str, object]
    tiles: int
    group_size: int
    parameters: bytes  # the kernel's `Parameters` struct


def pack_grid(axes: list[TiledAxis]) -> list[bytes]:
    """A `GridAxis` (common.cl) for each axis that has several tiles, and at least one."""
    return [
        struct.pack("4q", axis.extent, axis.length - axis.extent, axis.source, axis.target)
        + pack_divisor(axis.tiles).ljust(16, b"\0")
        for axis in [axis for axis in axes if axis.tiles > 1] or axes[:1]
    ]


def pack_divisor(value: int) -> bytes:
    """A `Divisor` (common.cl), by Granlund and Montgomery's method."""
    shift = (value - 1).bit_length()
    return struct.pack("3I", value, 2**32 * (2**shift - value) // value + 1, shift)
