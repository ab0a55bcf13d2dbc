"""Change a map's resolution."""

from ortops.converter.graph import Dim, Tensor, op
from ortops.converter.graph.shapes import nchw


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


def bilinear(x: Tensor, height: Dim, width: Dim, *, align_corners: bool) -> Tensor:
    dims = [*nchw(x)[:2], height, width]
    grid = "align_corners" if align_corners else "half_pixel"
    resized = op.Resize(x, None, None, dims, mode="linear", coordinate_transformation_mode=grid)
    return resized.shaped(dims)
