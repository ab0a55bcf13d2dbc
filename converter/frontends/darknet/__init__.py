"""The Darknet front end: .cfg and .weights."""

from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet import forks, layers
from ortops.converter.frontends.darknet.definition import read

__all__ = ["darknet_layer", "forks", "layers", "read"]
