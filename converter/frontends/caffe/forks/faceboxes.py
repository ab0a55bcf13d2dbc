"""sfzhang15/FaceBoxes: small priors are repeated within a cell.

No field shows it. Its net predicts 21 boxes in a cell where SSD would have three.
"""

from itertools import product

from ortops.converter.frontends.caffe.layers.priors import Prior, PriorFields, listed_priors
from ortops.converter.frontends.caffe.widths import locations_fit
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

_SHIFTS = {32: (-16, -8, 0, 8), 64: (-16, 0)}  # in pixels, on both axes


def _cell(fields: PriorFields) -> list[Prior]:
    cell, offset, plain = [], (fields.offset,) * 2, fields.sizes()
    for square, *others in plain.reshape(len(fields.min_size), -1, 2):
        shifts = _SHIFTS.get(int(square[0]), (0,))
        cell += [Prior(square - 1, offset, (x, y)) for y, x in product(shifts, shifts)]
        cell += [Prior(size, offset) for size in others]
    if len(cell) != (21 + len(fields.max_size) if len(fields.min_size) == 3 else len(plain)):
        raise ConversionError("FaceBoxes takes the sizes 32 and 64 only together, with a third")
    return cell


def _evidence(net: Definition) -> str | None:
    dense = any(len(r.values("min_size")) == 3 for r in net.layers if r.type == "PriorBox")
    fits = dense and locations_fit(net, PriorFields, lambda fields: 4 * len(_cell(fields)))
    return "it predicts 21 boxes for three sizes" if fits else None


faceboxes = caffe_layer.dialect("faceboxes", evidence=_evidence)


@faceboxes("PriorBox")
def prior_box(feature: Tensor, image: Tensor, *, fields: PriorFields) -> Tensor:
    return listed_priors(feature, image, fields, _cell(fields))
