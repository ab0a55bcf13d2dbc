"""maudzung/Complex-YOLOv4-Pytorch, which finds turned boxes in a lidar's view from above.

A [yolo] with three numbers for each anchor, and two more channels, identifies it. Its other
sections compute as Darknet's do.
"""

import math
from collections.abc import Sequence

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.cfg import number, word
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, split


def _identified(definition: Definition) -> str | None:
    for head in (record for record in definition.layers if record.type == "yolo"):
        listed, used = (len(word(head, key).strip(",").split(",")) for key in ("anchors", "mask"))
        before = head.inputs[0].producer
        filters = number(before, "filters", 0) if before else 0
        if listed == 3 * number(head, "num", 0) and filters == used * (
            7 + number(head, "classes", 0)
        ):
            return "anchors of three numbers, and two more channels for each"
    return None


complex_yolo = darknet_layer.dialect("complex_yolo", evidence=_identified, whole_net=True)


@complex_yolo("yolo", role="head", ignore=pytorch.HEAD_IGNORES)
def yolo_head(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count,
    anchors: Sequence[float],
    mask: Sequence[Amount],
) -> Tensor:
    """A row has the sine and the cosine of the heading, not normalised, after the box."""
    sizes = yolo.pick_anchors([size for i, size in enumerate(anchors) if i % 3 < 2], mask)
    table = yolo.by_anchor(x, len(sizes), 7, classes)
    offsets, growth, heading, objectness, scores = split(table, [2, 2, 2, 1, classes], 3)
    box = concat([offsets, op.Min(growth, math.log(1000))], 3)
    coordinates = [*heads.boxes_of(x, box, sizes, heads.input_size(layer)), heading]
    return heads.wide_rows(layer, coordinates, op.Sigmoid(objectness), op.Sigmoid(scores))
