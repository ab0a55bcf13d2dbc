"""s9xie/hed, the first FCN release and CRF-RNN: a Crop that works out its own offset.

It lines its two bottoms up by the strides and pads of the layers before them. BVLC's Crop, written
the same way, starts at the corner. Only the V1 syntax, or another layer of these forks, tells.
yun-liu/rcf has both, and calls this one AutoCrop.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.layers.shape import crop
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.errors import ConversionError

hed = caffe_layer.dialect("hed", likely=True)

_SAME_GRID = {
    *("AbsVal", "BNLL", "Dropout", "Exp", "Log", "Power", "PReLU", "ReLU", "Sigmoid", "TanH"),
    *("Threshold", "Concat", "Eltwise", "Slice", "Split", "Tile", "Softmax", "LRN", "MVN"),
    *("BatchNorm", "BN", "Scale", "Bias", "ELU"),
}


class _Grid(NamedTuple):
    """Along one axis, position p of `origin` lies at `scale * p + shift` in some blob."""

    origin: Blob
    scale: Fraction = Fraction(1)
    shift: Fraction = Fraction(0)


def _offsets(definition: Definition) -> dict[Record, list[int]] | None:
    """Return where the fork starts each bare Crop, or None if it would refuse the net."""
    offsets: dict[Record, list[int]] = {}
    for axis in (0, 1):
        grids: dict[Blob, _Grid] = {}
        for record in definition.layers:
            inputs = [grids.get(blob) or _Grid(blob) for blob in record.inputs]
            if _is_bare(record):
                if (offset := _between(*inputs)) is None:
                    return None
                offsets.setdefault(record, []).append(offset)
                grids.update(dict.fromkeys(record.outputs, inputs[1]))
            elif inputs and (grid := _after(definition, record, inputs[0], axis)):
                grids.update(dict.fromkeys(record.outputs, grid))
    return offsets


def _is_bare(record: Record) -> bool:
    is_crop = record.type in ("Crop", "AutoCrop") and len(record.inputs) == 2
    return is_crop and not record.has("crop_param")


def _between(x: _Grid, like: _Grid) -> int | None:
    offset = x.shift - like.shift
    return int(offset) if x[:2] == like[:2] and offset >= 0 and offset % 1 == 0 else None


def _after(definition: Definition, record: Record, grid: _Grid, axis: int) -> _Grid | None:
    origin, scale, shift = grid
    if record.type in _SAME_GRID:
        return grid
    if record.type not in ("Convolution", "Deconvolution", "Pooling"):
        return None
    fields = definition.bind(record, caffe_layer[record.type]).arguments.get("fields")
    try:
        window = fields.window(2) if fields else None
    except ConversionError:  # a global pool, or a fault that the layer itself will report
        window = None
    if window is None:
        return None
    stride = window.strides[axis]
    centre = Fraction((window.kernel[axis] - 1) * window.dilations[axis], 2) - window.before[axis]
    if record.type == "Deconvolution":
        return _Grid(origin, scale * stride, shift * stride + centre)
    return _Grid(origin, scale / stride, (shift - centre) / stride)


def _shifts(clues: Clues) -> str | None:
    offsets = _is_bare(clues.record) and (_offsets(clues.definition) or {}).get(clues.record)
    if not offsets or not any(offsets):
        return None
    return f"this bare Crop starts at {offsets} in HED's and FCN's fork, and at [0, 0] in BVLC's"


def _proof(clues: Clues) -> str | None:
    net = clues.definition
    assert isinstance(net, CaffeDefinition)
    if clues.base_is_named:
        return None
    if "layers" in net.header:
        return _shifts(clues) and "a Crop in the V1 syntax, where BVLC has none"
    if any(record.type == "MultiStageMeanfield" for record in net.layers):
        return _shifts(clues) and "a bare Crop beside CRF-RNN's layer"
    return None


@hed("Crop", when=_proof, maybe=_shifts)
def aligned_crop(
    layer: LayerContext, x: Tensor, like: Tensor, *, axis: int = 2, offset: Sequence[Amount] = (0,)
) -> Tensor:
    if layer.record.has("crop_param"):
        return crop(x, like, axis=axis, offset=offset)
    return auto_crop(layer, x, like)


@hed("AutoCrop")
def auto_crop(layer: LayerContext, x: Tensor, like: Tensor) -> Tensor:
    if not (offset := (_offsets(layer.definition) or {}).get(layer.record)):
        raise ConversionError(
            "the bottoms of this net's crops do not all line up at a whole pixel, so HED's fork "
            "would refuse it"
        )
    return crop(x, like, offset=offset)
