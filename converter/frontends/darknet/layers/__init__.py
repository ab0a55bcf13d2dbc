"""One function per Darknet section, in files by family. Importing them registers them."""

from ortops.converter.frontends.darknet.layers import (
    activations,
    heads,
    joins,
    learned,
    recurrent,
    spatial,
)

__all__ = ["activations", "heads", "joins", "learned", "recurrent", "spatial"]
