"""Sample the patches of a deformable convolution, which then become a pointwise one's channels."""

import numpy as np

from ortops.converter.frontends.blocks import regions, yolo
from ortops.converter.frontends.blocks.convolution import per_group
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    expand,
    flatten,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.converter.graph.windows import Window


def deformed_patches(x: Tensor, offsets: Tensor, window: Window, groups: int) -> Tensor:
    """Return [N, channels * taps, rows, columns]. The map ends abruptly, one past its last pixel.

    `offsets` has a y and an x for each group and tap.
    """
    (batch, _, height, width), (_, _, rows, columns) = nchw(x), nchw(offsets)
    taps, depth = window.kernel[0] * window.kernel[1], per_group(x.fixed(1), groups)
    # Positions are (y, x), as [pictures * groups, cells, taps, 2].
    within = np.indices(window.kernel).reshape(2, -1).T * window.dilations - window.before
    cells = op.Gather(yolo.cell_positions(rows, columns), [1, 0], axis=2) * np.array(window.strides)
    moves = transpose(reshape(offsets, [batch * groups, taps, 2, rows * columns]), 0, 3, 1, 2)
    positions = flatten(moves + (cells + within), 0, 3)
    sizes = cast([height, width])
    outside = reduce("Max", cast((positions < 0) | ~(positions < sizes)), [1]) > 0.5
    ys, xs = split(op.Where(outside, -1.0, op.Min(positions, sizes - 1)), [1, 1], 1)
    maps = expand(
        unsqueeze(arange(batch * groups), 1, 2), [batch * groups, rows * columns * taps, 1]
    )
    planes = reshape(x, [batch * groups, depth, height, width])
    samples = regions.bilinear(planes, flatten(maps, 0, 2), ys, xs)

    samples = transpose(reshape(samples, [batch * groups, rows * columns, taps, depth]), 0, 3, 2, 1)
    return reshape(samples, [batch, x.fixed(1) * taps, rows, columns])
