"""nqanh/affordance-net."""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import cast, narrow, nchw, split

affordance_net = caffe_layer.dialect("affordance_net")


@affordance_net("ROIAlignment", params="roi_alignment_param")
def roi_alignment(
    x: Tensor, rois: Tensor, *, pooled_h: Count, pooled_w: Count, spatial_scale: float = 1.0
) -> Tensor:
    """One sample for each bin, in the middle of the part that lies on the map."""
    images, corners = split(regions.region_rows(rois), [1, 4], 1)
    left, top, right, bottom = split(corners * spatial_scale, [1] * 4, 1)

    def middles(low: Tensor, high: Tensor, bins: int, size: Dim) -> Tensor:
        edges = regions.steps(low, op.Max(high - low + 1, 1.0), bins, bins + 1)
        edges = op.Min(op.Relu(edges), cast([size - 1]))
        return (narrow(edges, 1, 0, bins) + narrow(edges, 1, 1, bins)) * 0.5

    _, _, height, width = nchw(x)
    ys, xs = middles(top, bottom, pooled_h, height), middles(left, right, pooled_w, width)
    return regions.bilinear(x, images, ys, xs)
