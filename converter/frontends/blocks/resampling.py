"""Change a map's resolution."""

from ortops.converter.frontends.blocks.convolution import per_group
from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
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


def repeat_pixels(x: Tensor, rows: float, columns: float) -> Tensor:
    nchw(x)
    return op.Resize(
        x,
        None,
        [1.0, 1.0, float(rows), float(columns)],
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def nearest(x: Tensor, height: Dim, width: Dim) -> Tensor:
    """Whole numbers pick the pixels, since a rounded factor can pick a neighbour."""
    dims = [*nchw(x)[:2], height, width]
    for axis in (2, 3):
        x = op.Gather(x, op.Div(arange(dims[axis]) * x.dims[axis], dims[axis]), axis=axis)
    return x.shaped(dims)


def bilinear(x: Tensor, height: Dim, width: Dim, *, align_corners: bool) -> Tensor:
    dims = [*nchw(x)[:2], height, width]
    grid = "align_corners" if align_corners else "half_pixel"
    resized = op.Resize(x, None, None, dims, mode="linear", coordinate_transformation_mode=grid)
    return resized.shaped(dims)


def mirror(x: Tensor, axis: int) -> Tensor:
    return op.Slice(x, [-1], [-(2**62)], [x.axis(axis)], [-1]).shaped(x.dims)


def unpool(x: Tensor, mask: Tensor, height: Dim, width: Dim) -> Tensor:
    """Put each value where the mask says that a maximum was taken, among zeros."""
    batch, channels = nchw(x)[:2]
    check_joinable([x, mask])
    planes = expand(0.0, [batch, channels, height * width])
    planes = op.ScatterElements(planes, cast(flatten(mask, 2), INT64), flatten(x, 2), axis=2)
    return reshape(planes, [batch, channels, height, width])


def channels_to_pixels(x: Tensor, block: int, mode: str) -> Tensor:
    batch, _, height, width = nchw(x)
    dims = [batch, per_group(x.fixed(1), block * block), height * block, width * block]
    return op.DepthToSpace(x, blocksize=block, mode=mode).shaped(dims)


def pixels_to_channels(x: Tensor, block: int) -> Tensor:
    batch, channels, height, width = nchw(x)
    rows, columns = height // block, width // block
    blocks = reshape(x, [batch, channels, rows, block, columns, block])
    return reshape(transpose(blocks, 0, 3, 5, 1, 2, 4), [batch, channels * block**2, rows, columns])


def interpolate_at(x: Tensor, axis: int, places: Tensor) -> Tensor:
    """Read an axis between its entries, linearly. The places lie inside it."""
    low = op.Floor(places)
    share = unsqueeze(places - low, *range(1, x.rank - axis))
    first, second = (op.Gather(x, cast(i, INT64), axis=axis) for i in (low, op.Ceil(places)))
    return first + (second - first) * share
