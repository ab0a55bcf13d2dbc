"""hszhao/PSANet."""

from enum import Enum

from ortops.converter.frontends.common.parameters import Count, Positive
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    check_joinable,
    expand,
    flatten,
    nchw,
    reshape,
    transpose,
    unsqueeze,
)
from ortops.errors import ConversionError

psanet = caffe_layer.dialect("psanet")

Direction = Enum("Direction", "COLLECT DISTRIBUTE", start=0)


@psanet("PointwiseSpatialAttention")
def attention(
    x: Tensor,
    masks: Tensor,
    *,
    attention_mask_height: Count | None = None,
    attention_mask_width: Count | None = None,
    normalization_factor: Positive | None = None,
    is_softmax: bool = False,
    psa_type: Direction = Direction.COLLECT,
) -> Tensor:
    """Each pixel's channels in `masks` weigh the pixels of a window around it."""
    batch, _, height, width = nchw(x)
    rows = attention_mask_height or 2 * x.fixed(2) - 1
    columns = attention_mask_width or 2 * x.fixed(3) - 1
    check_joinable([x, masks], apart_from=1)
    if masks.fixed(1) != rows * columns or not rows * columns % 2:
        raise ConversionError(f"its masks {masks.shape} do not fit an odd {rows}x{columns} window")
    pixels = height * width
    places, inside = [], []
    for own, side in ((arange(pixels) // width, rows), (arange(pixels) % width, columns)):
        place = unsqueeze(own, 1) - own + side // 2
        inside.append((place > -1) & (place < side))
        places.append(place)
    within = inside[0] & inside[1]
    index = expand(op.Where(within, places[0] * columns + places[1], 0), [batch, pixels, pixels])
    weights = op.GatherElements(flatten(masks, 2), index, axis=1) * cast(within)
    weights = weights if psa_type is Direction.COLLECT else transpose(weights, 0, 2, 1)
    weights = op.Softmax(weights, axis=1) if is_softmax else weights
    y = op.MatMul(flatten(x, 2), weights) / (normalization_factor or rows * columns)
    return reshape(y, x.dims)
