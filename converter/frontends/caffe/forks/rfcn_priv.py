"""soeaver/py-RFCN-priv: a ROIAlign that takes the greatest of samples a pixel apart.

Cambricon's has the same type and fields, so without a sampling_ratio the user has to choose.
Its proposals show themselves by a base_size.
"""

from ortops.converter.frontends.blocks import proposals, regions
from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.caffe.forks.py_faster_rcnn import Anchors, select
from ortops.converter.frontends.caffe.layers.activations import relu6
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import (
    cast,
    expand,
    narrow,
    nchw,
    split,
    transpose,
    unsqueeze,
)

rfcn_priv = caffe_layer.dialect("rfcn_priv", likely=True)


@rfcn_priv(
    "Python:ProposalLayer",
    when=lambda clues: "base_size" if _has_base_size(clues.record) else None,
)
def proposal(
    layer: LayerContext,
    scores: Tensor,
    deltas: Tensor,
    image_info: Tensor,
    *,
    fields: Anchors,
) -> list[Tensor]:
    found = fields.decode(layer, scores, deltas)
    return proposals.regions_and_scores(layer, select(found, image_info, least=8).rows())


def _has_base_size(record: Record) -> bool:
    """SSH's layer takes one too, from another module."""
    is_rpn = "rpn.proposal_layer" in record.values("module")
    return is_rpn and any("base_size" in text for text in record.values("param_str"))


class _Bins:
    """The bins of each region along one axis, cut to the map."""

    def __init__(self, low: Tensor, high: Tensor, bins: int, size: Dim) -> None:
        self.last = cast([size - 1])
        edges = op.Min(op.Relu(regions.steps(low, high - low + 1, bins, bins + 1)), self.last + 1)
        self.start, self.end = narrow(edges, 1, 0, bins), narrow(edges, 1, 1, bins)

    def sample(self, index: Tensor) -> tuple[list[regions.Tap], Tensor]:
        """On a whole coordinate both taps are one pixel, which the fork then counts twice."""
        at = self.start + index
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

    def step(row: Tensor, column: Tensor, greatest: Tensor) -> Tensor:
        (ys, in_rows), (xs, in_columns) = rows.sample(row), columns.sample(column)
        inside = unsqueeze(in_rows, 2, 3) & unsqueeze(in_columns, 1, 3)
        return op.Max(greatest, op.Where(inside, regions.mixed(pixels, images, ys, xs), LOWEST))

    start = expand(LOWEST, [rois.dims[0], pooled_h, pooled_w, channels])
    greatest = regions.over_samples(rows.end - rows.start, columns.end - columns.start, start, step)
    return transpose(op.Where(greatest > LOWEST, greatest, 0.0), 0, 3, 1, 2)


@rfcn_priv("ReLUX", params="relux_param")
def capped_relu(x: Tensor, *, negative_slope: float = 0.0, maximal_value: float = 6.0) -> Tensor:
    return relu6(x, negative_slope=negative_slope, threshold=maximal_value)


@rfcn_priv("SeLuDropout", params="selu_dropout_param", ignore="dropout_ratio alpha")
def selu_dropout(x: Tensor) -> Tensor:
    return x
