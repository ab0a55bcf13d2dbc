"""The Caffe front end: .prototxt and .caffemodel."""

from ortops.converter.caffe import layers
from ortops.converter.caffe.net import read

__all__ = ["layers", "read"]
