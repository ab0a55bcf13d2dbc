"""daijifeng001/caffe-rfcn: position-sensitive pooling. Its type shows it."""

from ortops.converter.frontends.blocks import regions
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    nchw,
    reduce,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError

rfcn = caffe_layer.dialect("rfcn")


@rfcn("PSROIPooling", params="psroi_pooling_param")
def position_sensitive_pooling(
    x: Tensor, rois: Tensor, *, spatial_scale: float, output_dim: Count, group_size: Count
) -> Tensor:
    """Each bin's sum is its row mask, times its own channels, times its column mask."""
    batch, _, height, width = nchw(x)
    if x.fixed(1) != output_dim * group_size**2:
        raise ConversionError(f"it needs {output_dim * group_size**2} channels, not {x.shape}")
    count, bins = rois.dims[0], group_size
    image, left, top, right, bottom = split(regions.rounded(regions.region_rows(rois)), [1] * 5, 1)

    def cover(low: Tensor, high: Tensor, size: Dim) -> Tensor:
        start, end = low * spatial_scale, (high + 1) * spatial_scale
        edges = regions.steps(start, op.Max(end - start, 0.1), bins, bins + 1)
        inside = cast(regions.covered(edges, cast(arange(size))))
        return transpose(inside / op.Max(reduce("Sum", inside, [2]), 1.0), 1, 0, 2)

    own_image = unsqueeze(cast(op.Equal(image, cast(arange(batch)))), 2)
    rows = unsqueeze(cover(top, bottom, height), 2) * own_image
    planes = transpose(reshape(x, [batch, output_dim, bins, bins, height, width]), 2, 3, 0, 4, 1, 5)
    bands = op.MatMul(
        reshape(rows, [bins, 1, count, batch * height]),
        reshape(planes, [bins, bins, batch * height, output_dim * width]),
    )
    bands = reshape(bands, [bins, bins, count, output_dim, width])
    means = op.MatMul(bands, unsqueeze(cover(left, right, width), 3))
    return transpose(op.Squeeze(means, [4]), 2, 3, 0, 1)
