"""CMU's caffe_rtpose, the first OpenPose: heat maps enlarged, and their peaks, as on its GPU."""

import math

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.checks import require_equal
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    pad,
    reduce,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

rtpose = caffe_layer.dialect("rtpose")


def _cubic_matrix(size: int, margin: int, target: int) -> Array:
    """Catmull-Rom from what lies within the margins. Before the first pixel it extrapolates."""
    current().reserve(target, size)
    inner = size - 2 * margin
    places = (np.arange(target) + 0.5) * inner / target - 0.5
    low = np.maximum(np.trunc(places + 1e-5), 0).astype(int)
    basis = [[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]
    shares = np.vander(places - low, 4, increasing=True) @ basis / 2
    taps = np.clip(low[:, None] + np.arange(-1, 3), 0, inner - 1) + margin
    matrix = np.zeros((target, size), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], taps), shares)
    return matrix


@rtpose("ImResize", params="imresize_param")
def merge_scales(
    x: Tensor,
    *,
    factor: float = 0.0,
    target_spatial_height: Count = 368,
    target_spatial_width: Count = 368,
    start_scale: float = 1.0,
    scale_gap: float = 0.1,
) -> Tensor:
    """The batch is one picture at falling scales, each centred in padding. It gives their mean."""
    nchw(x)
    scales, sizes = x.fixed(0), [x.fixed(2), x.fixed(3)]
    limits.check_parts(scales, "scales")
    given = target_spatial_height, target_spatial_width
    targets = [int(size * factor) for size in sizes] if factor else given
    maps = []
    for index, part in enumerate(split(x, [1] * scales, 0)):
        unused = 1 - np.float32(start_scale) + np.float32(index) * np.float32(scale_gap)
        margins = [math.floor(np.float32(size // 2) * unused) for size in sizes]
        if not 0 <= unused < 1 or min(targets) < 1:
            raise ConversionError("each scale must lie between 0 and 1, and factor be positive")
        rows, columns = map(_cubic_matrix, sizes, margins, targets)
        maps.append(op.MatMul(rows / scales, op.MatMul(part, columns.T)))
    return sum(maps[1:], maps[0])


@rtpose("Maximum")
def highest_point(x: Tensor) -> Tensor:
    """Give each map's column, row and value. A map with no positive value gives zeros."""
    width, flat = nchw(x)[3], op.Relu(flatten(x, 2))
    place = op.ArgMax(flat, axis=2)
    found = [cast(place % width), cast(place // width), reduce("Max", flat, [2])]
    return unsqueeze(concat(found, 2), 2)


@rtpose("Nms", ignore="num_peak")
def peaks(
    x: Tensor, *, threshold: float = 0.5, max_peaks: Count = 20, num_parts: Count = 15
) -> Tensor:
    """For each part: the count of peaks, then each one's column, row and value."""
    batch, channels, height, width = nchw(x)
    require_equal(batch, 1, "it takes one picture at a time")
    maps = narrow(x, 1, 0, num_parts)

    def shifted(row: int, column: int) -> Tensor:
        return narrow(narrow(maps, 2, row, height - 2), 3, column, width - 2)

    around = (shifted(row, column) for row, column in np.ndindex(3, 3) if (row, column) != (1, 1))
    is_peak = cast(shifted(1, 1) > op.Max(*around, threshold))
    is_peak = reshape(pad(is_peak, [1, 1], [1, 1]), [num_parts, height * width])
    # Each peak's place goes to its rank, and all else to a slot 0 that is then cut off.
    ranks = op.CumSum(is_peak, 1) * is_peak
    ranks = cast(ranks * cast(ranks < max_peaks + 0.5), INT64)
    everywhere = expand(arange(height * width), is_peak.dims)
    places = op.ScatterElements(expand(0, [num_parts, max_peaks + 1]), ranks, everywhere, axis=1)
    places = unsqueeze(narrow(places, 1, 1, max_peaks), 2)
    # A peak lies at the centre of mass of 7x7 values. The fork bounds their rows by the width.
    down, right = np.indices((7, 7)).reshape(2, -1) - 3
    rows, columns = places // width + down, places % width + right
    usable = (rows > 0) & (rows < width) & (columns > 0) & (columns < width)
    index = (unsqueeze(arange(num_parts), 1, 2) * height + rows) * width + columns
    usable = usable & (index < channels * height * width)
    values = op.Gather(flatten(x, 0), op.Where(usable, index, 0))
    mass = op.Relu(values) * cast(usable)
    total = reduce("Sum", mass, [2]) + 1e-30
    centres = [reduce("Sum", mass * cast(side), [2]) / total for side in (columns, rows)]
    table = concat([*centres, narrow(values, 2, 24, 1)], 2) * cast(places > 0)
    counts = pad(unsqueeze(reduce("Sum", is_peak, [1]), 2), [0], [2])
    return unsqueeze(concat([counts, table], 1), 0)
