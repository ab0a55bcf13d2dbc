"""hank-ai/darknet at 401693bd, whose [yolo_bdp] gives each box a point that marks its front."""

from collections.abc import Sequence

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import split

hank_ai = darknet_layer.dialect("hank_ai")


@hank_ai("yolo_bdp", role="head", ignore=f"{heads.TRAINING} nms_kind beta_nms")
def yolo_bdp(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    mask: Sequence[int] = (),
    anchors: Sequence[float] = (),
    scale_x_y: float = 1.0,
    new_coords: Unsupported = False,
) -> Tensor:
    sizes = heads.listed_anchors(anchors, num, mask)
    table = yolo.by_anchor(x, len(sizes), 7, classes)
    box, front, objectness, scores = split(table, [4, 2, 1, classes], 3)
    box_parts = heads.boxes_of(x, box, sizes, heads.input_size(layer), scale_x_y)
    coordinates = [*box_parts, yolo.centres(x, op.Sigmoid(front))]
    return heads.wide_rows(layer, coordinates, op.Sigmoid(objectness), op.Sigmoid(scores))
