"""A strided ConvTranspose becomes a Conv for each phase of the stride, and a Gather to interleave.

Cost: ONNX Runtime adds up each tap's result on one thread. That must cost more than the Gather and
the products wasted on taps that a phase lacks.
"""

import math
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.graph.nodes import Convolution
from ortops.converter.graph.rewriting import node_pass
from ortops.converter.graph.shapes import concat, product, reshape, transpose
from ortops.converter.passes.cpu.costs import cpu
from ortops.converter.passes.cpu.pixel_table import PixelTable, Positions, positions

_ADDING = 1.1  # one tap's result, in nanoseconds
_MOST_DEPTHWISE_PHASES = 16


@node_pass
def split_deconvolutions(node: ir.Node) -> Tensor | None:
    conv = Convolution.of(node, "ConvTranspose")
    if conv is None or {"output_padding", "output_shape"} & node.attributes.keys():
        return None
    (tall, wide), filters = conv.strides, len(conv.bias)
    taps = [-(-size // stride) for size, stride in zip(conv.kernel, conv.strides, strict=True)]
    if not _pays(conv, math.prod(taps)):
        return None
    spare = [(0, n * s - k) for n, s, k in zip(taps, conv.strides, conv.kernel, strict=True)]
    weights = conv.weights.swapaxes(0, 1) if conv.groups == 1 else conv.weights
    weights = np.pad(weights, [(0, 0), (0, 0), *spare])
    weights = weights.reshape(filters, -1, taps[0], tall, taps[1], wide)[:, :, ::-1, :, ::-1]
    phases = weights.transpose(3, 5, 0, 1, 2, 4).reshape(tall * wide, filters, -1, *taps)
    margin = [n - 1 for n in taps]
    plain = replace(conv, kernel=taps, strides=[1, 1], before=margin, after=margin)
    if conv.groups == 1:
        bias = np.tile(conv.bias, len(phases))
        y = replace(plain, weights=np.concatenate(phases), bias=bias).build()
    else:
        y = concat([replace(plain, weights=phase).build() for phase in phases], 1)
    y = transpose(y, 0, 2, 3, 1)
    batch, height, width, _ = y.dims

    def place(row: Positions, column: Positions) -> tuple[Positions, Positions, Positions]:
        by_row = row * wide + row // tall * ((width - 1) * len(phases))
        return by_row, column + column // wide * (len(phases) - wide), np.arange(1)

    def kept(axis: int) -> Positions:
        overhang = conv.kernel[axis] - sum(conv.pads[axis::2])
        return positions((conv.x.dims[2 + axis] - 1) * conv.strides[axis] + overhang)

    table = reshape(y, [batch, product([height, width, len(phases)]), filters])
    result = PixelTable(table, place).take(kept(0) + conv.pads[0], kept(1) + conv.pads[1])
    return transpose(result, 0, 3, 1, 2)


def _pays(conv: Convolution, taps: int) -> bool:
    filters, phases = len(conv.bias), math.prod(conv.strides)
    if max(conv.dilations) > 1 or filters < 8:
        return False
    if conv.groups > 1 and not (
        conv.is_depthwise and filters % 4 == 0 and phases <= _MOST_DEPTHWISE_PHASES
    ):
        return False
    used = math.prod(conv.kernel) / phases
    wasted: float = (taps * 1.1 - used) * len(conv.weights) / conv.groups
    return bool(used * _ADDING > 4 * cpu().reorder + wasted * cpu().product)
