"""chuxiaoselena/StructuredFeature, for human poses."""

from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

structured_feature = caffe_layer.dialect("structured_feature")


@structured_feature("ChannelDropout", params="dropout_param", ignore="dropout_ratio")
def channel_dropout(x: Tensor) -> Tensor:
    return x
