"""hjimce/darknet_mobilenet, whose depthwise section other forks and darknet2caffe took over."""

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.filters import Filters
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.layers.learned import window_of
from ortops.converter.graph import Tensor

hjimce = darknet_layer.dialect("hjimce")


@hjimce("depthwise_convolutional", ignore="dot flipped")
def depthwise(
    layer: LayerContext,
    x: Tensor,
    *,
    size: Count = 1,
    stride: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
) -> Tensor:
    weights = Filters.read(layer, ((x := as_map(x)).fixed(1), 1, size, size), batch_normalize)
    return ACTIVATIONS[activation](weights(x, window_of(size, [stride] * 2, pad, padding)))
