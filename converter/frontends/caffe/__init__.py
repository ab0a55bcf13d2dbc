"""The Caffe front end: .prototxt and .caffemodel."""

from ortops.converter.frontends.caffe import layers
from ortops.converter.frontends.caffe.net import read

__all__ = ["layers", "read"]
