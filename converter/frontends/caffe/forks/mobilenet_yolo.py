"""eric612/MobileNet-YOLO: detection layers that suppress across classes. Its types show it."""

from collections.abc import Sequence

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, split
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

mobilenet_yolo = caffe_layer.dialect("mobilenet_yolo")


def _detect(
    layer: LayerContext, heads: Sequence[Tensor], classes: int, threshold: float, overlap: float
) -> Tensor:
    """A box's best class suppresses its others, so only that one competes. Labels start at 1."""
    centre, size, _, scores = split(concat(heads, 1), [2, 2, 1, classes], 2)
    rule = Suppression(overlap, score_threshold=threshold, first_label=1, across_classes=True)
    return detect(layer, corners(centre, size), scores, rule)


@mobilenet_yolo("YoloDetectionOutput", role="detections", ignore="side label_map_file")
def yolov2_output(
    layer: LayerContext,
    first: Tensor,
    second: Tensor | None = None,
    *,
    num_classes: Count,
    biases: Sequence[float],
    num_box: Count = 5,
    coords: yolo.FourCoordinates = 4,
    confidence_threshold: float = 0.01,
    nms_threshold: float = 0.45,
) -> Tensor:
    anchors = yolo.pick_anchors(biases, range(num_box))
    maps = [first] if second is None else [first, second]
    heads = [yolo.decode(x, anchors, x.dims[2:], num_classes, op.Softmax) for x in maps]
    return _detect(layer, heads, num_classes, confidence_threshold, nms_threshold)


@mobilenet_yolo("Yolov3DetectionOutput", role="detections")
def yolov3_output(
    layer: LayerContext,
    *maps: Tensor,
    num_classes: Count,
    biases: Sequence[float],
    mask: Sequence[Amount],
    anchors_scale: Sequence[Count],
    num_box: Count = 3,
    mask_group_num: Count = 2,
    confidence_threshold: float = 0.01,
    nms_threshold: float = 0.45,
    gaussian_box: bool = False,
) -> Tensor:
    share = len(mask) // mask_group_num
    if len(maps) != mask_group_num or len(anchors_scale) < len(maps) or share < num_box:
        raise ConversionError(
            "each of mask_group_num bottoms needs an anchors_scale and num_box entries of mask"
        )
    decode = yolo.decode_gaussian if gaussian_box else yolo.decode
    heads = []
    for index, (x, scale) in enumerate(zip(maps, anchors_scale, strict=False)):
        anchors = yolo.pick_anchors(biases, mask[index * share :][:num_box]) / scale
        heads.append(decode(x, anchors, x.dims[2:], num_classes))
    return _detect(layer, heads, num_classes, confidence_threshold, nms_threshold)
