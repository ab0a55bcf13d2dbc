"""ultralytics/yolov3, from March 2020 until it left the cfg format (its `archive` branch).

Its batch normalization has an epsilon of 1e-4, and its [yolo] ignores scale_x_y and nms_kind.
Only ASFF identifies it: a [yolo] with `from`.
"""

from typing import Any

from ortops.converter.frontends.blocks.resampling import bilinear
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.darknet.cfg import word
from ortops.converter.frontends.darknet.filters import normalized
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.frontends.darknet.weights import unsaved
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import narrow, nchw
from ortops.errors import ConversionError

EPSILON = 1e-4
LETTERBOX: dict[str, Any] = {"resize": "letterbox", "fill": 114}


def margin(size: int, pad: bool) -> int:
    return size // 2 * pad


def _has_asff(definition: Definition) -> str | None:
    found = any(record.type == "yolo" and record.has("from") for record in definition.layers)
    return "a [yolo] with from" if found else None


def has_several_sizes(clues: Clues) -> str | None:
    return "several sizes" if "," in word(clues.record, "size").rstrip(",") else None


def of_its_family(clues: Clues) -> str | None:
    """Find what it shares with its descendants, which compute the same cfg differently."""
    sections = pytorch.first_with(clues.definition, ["BatchNorm2d", "route_lhalf"])
    return sections or pytorch.has_ultralytics_names(clues)


trainer = pytorch.Trainer(pytorch.activations("leaky swish mish"), EPSILON, margin)
ultralytics = trainer.dialect("ultralytics", _has_asff, likely=True, **LETTERBOX)
ultralytics("convolutional", maybe=has_several_sizes)(trainer.convolutional)


@ultralytics("BatchNorm2d")
def batch_norm(layer: LayerContext, x: Tensor) -> Tensor:
    bias, *statistics = (unsaved(layer, x.fixed(1)) for _ in range(4))
    return normalized(x, bias, statistics, EPSILON)


@ultralytics("yolo", role="head", ignore=pytorch.HEAD_IGNORES, maybe=of_its_family)
def yolo_head(layer: LayerContext, x: Tensor, *levels: Tensor, fields: pytorch.Head) -> Tensor:
    """With ASFF, a map ends in a weight for every level, and the head takes their sum."""
    channels = len(fields.sizes) * (5 + fields.classes)
    if not levels or levels[0].fixed(1) == channels:
        return fields.decode(layer, x)
    place = [r for r in layer.definition.layers if r.type == "yolo"].index(layer.record)
    if place >= len(levels) or {level.fixed(1) for level in levels} != {channels + len(levels)}:
        raise ConversionError(
            f"from must name a layer of {channels + len(levels)} channels for each head"
        )
    own = levels[place]
    shares = op.Sigmoid(narrow(own, 1, channels, len(levels))) * (2 / len(levels))
    x = narrow(own, 1, 0, channels) * narrow(shares, 1, place, 1)
    for index, level in enumerate(levels):
        if index != place:
            resized = bilinear(narrow(level, 1, 0, channels), *nchw(own)[2:], align_corners=False)
            x = x + resized * narrow(shares, 1, index, 1)
    return fields.decode(layer, x)
