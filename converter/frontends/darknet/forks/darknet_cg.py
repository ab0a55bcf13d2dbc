"""gmayday1997/darknet.CG, which adds ShuffleNet's sections to AlexeyAB's Darknet."""

from ortops.converter.frontends.blocks.convolution import shuffle_channels
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import check_joinable, narrow
from ortops.errors import ConversionError

darknet_cg = darknet_layer.dialect("darknet_cg")


@darknet_cg("channel_shuffle")
def channel_shuffle(x: Tensor, *, groups: Count = 2) -> Tensor:
    return shuffle_channels(x, groups)


@darknet_cg("split")
def fan_out(_: Tensor, x: Tensor) -> Tensor:
    return x


@darknet_cg("channel_slice", ignore="axis")
def channel_slice(previous: Tensor, x: Tensor, *, start: Amount = 2, end: Count = 2) -> Tensor:
    if end <= start:
        raise ConversionError(f"end={end} must lie after start={start}")
    check_joinable([previous, x], apart_from=1)  # it takes the size from the previous layer
    return narrow(x, 1, start, end - start)
