"""The Caffe front end: .prototxt and .caffemodel."""

from ortops.converter.frontends.caffe import forks, layers
from ortops.converter.frontends.caffe.definition import read
from ortops.converter.frontends.common.registry import caffe_layer

__all__ = ["caffe_layer", "forks", "layers", "read"]
