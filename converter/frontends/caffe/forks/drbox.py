"""liulei01/DRBox: priors that are rotated. Its type shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.caffe.layers.priors import Grid, paired, prior_blob
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import concat, expand, nchw
from ortops.errors import ConversionError

drbox = caffe_layer.dialect("drbox")


@dataclass(frozen=True)
class _Fields(Grid):
    prior_widths: Sequence[float] = ()
    prior_heights: Sequence[float] = ()
    rotated_angles: Sequence[float] = ()
    regress_size: bool = False
    regress_angle: bool = False


@drbox("PriorRBox", params="prior_rbox_param", ignore="min_size max_size aspect_ratio flip")
def rotated_priors(feature: Tensor, image: Tensor, *, fields: _Fields) -> Tensor:
    """A prior is its centre, and then its size and its angle where the net predicts those."""
    sizes = paired(fields.prior_widths, fields.prior_heights, "prior_widths and prior_heights")
    angles = fields.rotated_angles if fields.regress_angle else [0.0]
    if not angles or (len(sizes) > 1 and not fields.regress_size):
        raise ConversionError("regress_angle needs rotated_angles, and several sizes regress_size")
    limits.check_parts(len(sizes) * len(angles), "priors in a cell")
    cell = np.array([[*size, angle] for angle, size in product(angles, sizes)])
    cell = cell[:, [fields.regress_size, fields.regress_size, fields.regress_angle]]
    _, _, height, width = nchw(feature)
    steps, canvas = fields.scales(feature, image)
    centres = (yolo.cell_positions(height, width) + fields.offset) * steps / canvas
    grid = [height * width, len(cell)]
    shapes = [expand(cell, [*grid, cell.shape[1]])] if cell.size else []
    return prior_blob(concat([expand(centres, [*grid, 2]), *shapes], 2), fields)
