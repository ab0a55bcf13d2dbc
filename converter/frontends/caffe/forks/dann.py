"""ddtm/caffe, for adversarial domain adaptation."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

dann = caffe_layer.dialect("dann")


@dann("GradientScaler", ignore="lower_bound upper_bound alpha max_iter")
def gradient_reversal(x: Tensor) -> Tensor:
    return x
