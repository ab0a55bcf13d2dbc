"""A convolution of stride 1 becomes Winograd's, which needs up to five times fewer products.

The map, in NHWC, is cut into overlapping tiles. Each tile is evaluated at a few points, each
point has one matrix product over the channels, and the results are interpolated back. The file
holds the plain weights; their transform folds when the session opens.

Cost: `Tiling.cost`, which counts the transforms and the reading of the larger weights, picks the
tile; `nhwc` weighs it against the direct convolution.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from ortops.converter.graph import Array, Dim, Tensor, op
from ortops.converter.graph.nodes import Convolution
from ortops.converter.graph.shapes import flatten, pad, reshape, transpose
from ortops.converter.passes.cpu.costs import cpu, round_up
from ortops.converter.passes.cpu.pixel_table import PixelTable, Positions

_MOST_POINTS = 7  # along one axis; each one more doubles the rounding error
_PANEL = 16  # columns that ONNX Runtime's matrix product works on at once


@functools.cache
def transforms(tile: int, kernel: int) -> tuple[Array, Array, Array]:
    """Return the matrices for the data, the weights and the result along one axis (Toom-Cook)."""
    count = tile + kernel - 1
    # With infinity as the last point, these come within 1% of the least rounding error.
    tangents = np.tan((np.arange(1, count) / count - 0.5) * np.pi)
    points = np.sign(tangents) * np.abs(tangents) ** 0.8

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(count)).T, evaluation(kernel), evaluation(tile).T


@dataclass(frozen=True)
class Tiling:
    """One way to run a convolution."""

    conv: Convolution
    tile: tuple[int, ...]  # the height and width of the output that one tile gives
    panel: int  # how many filters lie together in memory; with 0, the tiles do instead
    pictures: int = 1  # how many pictures' tiles meet the weights together: one, or the batch

    @property
    def window(self) -> list[int]:
        return [m + k - 1 for m, k in zip(self.tile, self.conv.kernel, strict=True)]

    def cost(self, sides: tuple[int, int]) -> float:
        filters, channels = map(int, self.conv.weights.shape[:2])
        steps = zip(sides, self.tile, self.conv.dilations, strict=True)
        tiles = math.prod(round_up(side, m * gap) // m for side, m, gap in steps)
        points, outputs = math.prod(self.window), math.prod(self.tile)
        product, value, weight = (processor := cpu()).product, processor.value, processor.weight
        forth = value * (0.5 + 24 / channels + (self.pictures > 1)) + (12 + 1.1 * points) * product
        back = value + (8 + outputs) * product
        if self.panel:  # the weights are packed first, then multiplied
            packing = weight * (0.9 if self.panel == _PANEL else 1.5) / self.pictures
            per_weight = tiles * product * 1.12 + packing
            per_output = (4.5 if self.panel == _PANEL else 2.5) + (self.pictures > 1)
        else:  # the weights stream past the tiles
            per_weight = max(round_up(tiles, _PANEL) * product * 1.35, weight * 0.9)
            per_weight += 20 / channels if tiles % 8 else 0  # a partial vector is slow to store
            per_output = 11
        sorting = 4 * channels if max(self.conv.dilations) > 1 else 0
        weights = points * channels * filters
        picture = points * tiles * (channels * forth + filters * back) + weights * per_weight
        picture += math.prod(sides) * (filters * per_output + sorting) * value
        nodes = 30 if None in self.conv.x.sizes else 10
        batch = self.conv.x.sizes[0] or 1
        return batch * picture + weights * processor.loading + nodes * processor.node

    def build(self, x: Tensor) -> PixelTable:
        """Convolve [N, H, W, C], without the bias."""
        conv, (tall, wide), (gap, _) = self.conv, self.tile, self.conv.dilations
        pairs = zip(*map(transforms, self.tile, conv.kernel), strict=True)
        forth, spread, back = (np.kron(*pair) for pair in pairs)
        batch, points, (filters, channels) = x.dims[0], len(forth), conv.weights.shape[:2]
        top, left, bottom, right = (amount // gap for amount in conv.pads)

        # With the channels as a third axis of space, one Conv pads, cuts and transforms.
        data = op.Conv(
            _as_volume(x, gap),
            forth.reshape(points, 1, *self.window, 1),
            strides=[tall, wide, 1],
            pads=[top, left, 0, bottom + tall - 1, right + wide - 1, 0],
        )
        across = data.dims[3] * gap**2
        tiles = data.dims[2] * across
        data = reshape(data, [batch, points, 1, tiles, channels])
        rounds = 1 if self.pictures > 1 else batch
        if self.pictures > 1:
            data = reshape(
                transpose(flatten(data, 2), 1, 0, 2), [1, points, 1, batch * tiles, channels]
            )

        panel = self.panel or filters
        panels = filters // panel
        taps = conv.weights.reshape(panels, panel, channels, -1)
        taps = taps.transpose((3, 0, 2, 1) if self.panel else (3, 0, 1, 2))
        weights = op.Conv(np.ascontiguousarray(taps[None]), spread.reshape(points, -1, 1, 1, 1))
        if self.panel:
            products = op.MatMul(data, weights)
        else:
            products = op.MatMul(weights, transpose(data, 0, 1, 2, 4, 3))
        y = op.MatMul(back, reshape(products, [rounds, points, tiles * (self.pictures * filters)]))
        if self.pictures > 1:
            y = transpose(reshape(y, [len(back) * panels, batch, tiles * panel]), 1, 0, 2)
        if not self.panel:
            y = transpose(reshape(y, [batch, len(back), filters, tiles]), 0, 1, 3, 2)

        def place(row: Positions, column: Positions) -> tuple[Positions, Positions, Positions]:
            def offsets(at: Positions, tile: int, *steps: Dim) -> Positions:
                cell = at // gap
                block = cell // tile
                within = (cell - block * tile) * steps[0] + block * steps[1]
                return within if gap == 1 else within + (at - cell * gap) * steps[2]

            output = tiles * panels
            return (
                offsets(row, tall, output * wide, across, gap),
                offsets(column, wide, output, gap**2, 1),
                np.arange(panels) * tiles,
            )

        return PixelTable(reshape(y, [batch, tiles * (len(back) * panels), panel]), place)


def _as_volume(x: Tensor, gap: int) -> Tensor:
    """View [N, H, W, C] as [N, 1, H, W, C]; a dilation's interleaved maps join the channels."""
    batch, height, width, channels = x.dims
    if gap > 1:
        rows, columns = (height + gap - 1) // gap, (width + gap - 1) // gap
        x = pad(x, [0, 0, 0], [rows * gap - height, columns * gap - width, 0])
        x = transpose(reshape(x, [batch, rows, gap, columns, gap * channels]), 0, 1, 3, 2, 4)
        height, width = rows, columns
    elif (producer := x.producer()) and producer.op_type == "Transpose":
        x = flatten(x)  # or ONNX Runtime moves the Transpose away from the reorder that it joins
    return reshape(x, [batch, 1, height, width, gap**2 * channels])


def best_tiling(conv: Convolution, sides: tuple[int, int]) -> Tiling | None:
    gap, filters = max(conv.dilations), len(conv.weights)
    if conv.groups > 1 or max(conv.strides) > 1 or max(conv.kernel) > _MOST_POINTS:
        return None
    if min(conv.dilations) < gap or any(amount % gap for amount in conv.pads):
        return None
    panels, batch = [filters, *[_PANEL] * (filters % _PANEL == 0)], conv.x.sizes[0] or 1
    layouts = [(0, 1), *itertools.product(panels, {1, batch})]
    tiles = [range(2, max(3, _MOST_POINTS + 2 - k)) if k > 1 else [1] for k in conv.kernel]
    choices = itertools.product(itertools.product(*tiles), layouts)
    tilings = (Tiling(conv, tile, *layout) for tile, layout in choices)
    return min(tilings, key=lambda tiling: tiling.cost(sides))
