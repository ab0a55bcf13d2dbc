"""huangyangyu/SeqFace. NoiseFace and xialuxi/arcface-caffe have the same layer."""

from ortops.converter.frontends.caffe.layers.normalization import unit_samples
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor

seqface = caffe_layer.dialect("seqface")


@seqface("NormL2")
def normalize(x: Tensor) -> Tensor:
    return unit_samples(x, 1e-7)
