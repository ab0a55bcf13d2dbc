"""lltcggie/caffe, which waifu2x-caffe runs."""

from collections.abc import Sequence

from ortops.converter.frontends.common.parameters import Amount
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import narrow
from ortops.errors import ConversionError

waifu2x = caffe_layer.dialect("waifu2x")


@waifu2x("CropCenter")
def crop_center(x: Tensor, *, crop_size: Sequence[Amount]) -> Tensor:
    if len(crop_size) != x.rank:
        raise ConversionError(f"crop_size needs one margin for each axis of {x.shape}")
    for axis, margin in enumerate(crop_size):
        x = narrow(x, axis, margin, x.dims[axis] - 2 * margin) if margin else x
    return x
