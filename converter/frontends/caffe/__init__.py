"""The Caffe front end: .prototxt and .caffemodel."""

from ortops.converter.frontends.caffe import forks, layers
from ortops.converter.frontends.caffe.definition import read

__all__ = ["forks", "layers", "read"]
