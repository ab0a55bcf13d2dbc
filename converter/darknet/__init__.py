"""The Darknet front end: .cfg and .weights."""

from ortops.converter.darknet import layers
from ortops.converter.darknet.net import read

__all__ = ["layers", "read"]
