"""The Darknet front end: .cfg and .weights."""

from ortops.converter.frontends.darknet import layers
from ortops.converter.frontends.darknet.net import read

__all__ = ["layers", "read"]
