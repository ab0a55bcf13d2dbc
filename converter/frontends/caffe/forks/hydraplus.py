"""xh-liu/HydraPlus-Net. Its BN is in CaffeMex's file."""

from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import INT64, arange, cast, nchw
from ortops.errors import ConversionError

hydraplus = caffe_layer.dialect("hydraplus")


@hydraplus("NNInterp")
def nearest(
    x: Tensor,
    *,
    height: Count | None = None,
    width: Count | None = None,
    zoom_factor: Count | None = None,
    shrink_factor: Count | None = None,
) -> Tensor:
    if bool(height and width) + bool(zoom_factor) + bool(shrink_factor) != 1:
        raise ConversionError("it needs height and width, a zoom_factor or a shrink_factor")
    for axis, given in ((2, height), (3, width)):
        old = new = nchw(x)[axis]
        if zoom_factor or shrink_factor:
            new = (old - 1) // (shrink_factor or 1) * (zoom_factor or 1) + 1
        elif given:
            new = given
        places = cast(arange(new)) * (cast([old]) / cast([new]))  # it rounds as the fork does
        x = op.Gather(x, cast(places, INT64), axis=axis)
    return x
