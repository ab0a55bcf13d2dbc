"""soeaver/py-RFCN-priv: a ROIAlign that takes the greatest of samples a pixel apart.

Cambricon's has the same type and fields, so without a sampling_ratio the user has to choose.
"""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    INT64,
    cast,
    expand,
    narrow,
    nchw,
    reduce,
    split,
    transpose,
    unsqueeze,
)

rfcn_priv = caffe_layer.dialect("rfcn_priv", likely=True)


class _Bins:
    """The bins of each region along one axis, cut to the map."""

    def __init__(self, low: Tensor, high: Tensor, bins: int, size: Dim) -> None:
        self.last = cast([size - 1])
        edges = op.Min(op.Relu(regions.steps(low, high - low + 1, bins, bins + 1)), self.last + 1)
        self.start, self.end = narrow(edges, 1, 0, bins), narrow(edges, 1, 1, bins)
        longest = reduce("Max", self.end - self.start, [0, 1], keep=False)
        self.samples = cast(unsqueeze(op.Ceil(op.Max(longest, 1.0)), 0), INT64)

    def sample(self, index: Tensor) -> tuple[list[regions.Tap], Tensor]:
        """On a whole coordinate both taps are one pixel, which the fork then counts twice."""
        at = self.start + cast(index)
        taps = [
            regions.Tap(
                op.Min(pixel, self.last), (1 - op.Abs(at - pixel)) * cast(~(pixel > self.last))
            )
            for pixel in (op.Floor(at), op.Ceil(at))
        ]
        return taps, at < self.end


@rfcn_priv("ROIAlign", params="roi_align_param")
def roi_align(
    x: Tensor, rois: Tensor, *, pooled_h: Count, pooled_w: Count, spatial_scale: float = 1.0
) -> Tensor:
    _, channels, height, width = nchw(x)
    images, box = split(regions.region_rows(rois), [1, 4], 1)
    left, top, right, bottom = split(box * spatial_scale, [1] * 4, 1)
    rows, columns = _Bins(top, bottom, pooled_h, height), _Bins(left, right, pooled_w, width)
    pixels = transpose(x, 0, 2, 3, 1)

    def step(index: Tensor, greatest: Tensor) -> list[Tensor]:
        ys, in_rows = rows.sample(index // columns.samples)
        xs, in_columns = columns.sample(op.Mod(index, columns.samples))
        inside = unsqueeze(in_rows, 2, 3) & unsqueeze(in_columns, 1, 3)
        return [op.Max(greatest, op.Where(inside, regions.mixed(pixels, images, ys, xs), LOWEST))]

    start = expand(LOWEST, [rois.dims[0], pooled_h, pooled_w, channels])
    (greatest,) = loop(rows.samples * columns.samples, [start], step)
    return transpose(op.Where(greatest > LOWEST, greatest, 0.0), 0, 3, 1, 2)
