"""opencv/training_toolbox_caffe, which trained Open Model Zoo's detectors. Its types show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.detections import detect
from ortops.converter.frontends.caffe.layers.priors import Grid, paired, regular_priors
from ortops.converter.frontends.caffe.layers.ssd import DISPLAY, DetectionFields, Priors
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count, Unsupported
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    INT64,
    arange,
    cast,
    concat,
    expand,
    flatten,
    nchw,
    reduce,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

training_toolbox = caffe_layer.dialect("training_toolbox")


@dataclass(frozen=True)
class _Clusters(Grid):
    width: Sequence[float] = ()
    height: Sequence[float] = ()


@training_toolbox(
    "PriorBoxClustered", params="prior_box_param", ignore="flip min_size max_size aspect_ratio"
)
def clustered_priors(feature: Tensor, image: Tensor, *, fields: _Clusters) -> Tensor:
    sizes = paired(fields.width, fields.height, "width and height")
    return regular_priors(feature, image, fields, sizes)


@training_toolbox("DetectionOutputExtended", params="detection_output_param", ignore=DISPLAY)
def extended_output(
    layer: LayerContext,
    locations: Tensor,
    confidences: Tensor,
    prior_boxes: Tensor,
    *,
    fields: DetectionFields,
) -> Tensor:
    """The locations are an NHWC map. Each row ends in its anchor, column and row there."""
    if fields.num_classes != 2 or not fields.share_location:
        raise ConversionError("it takes two classes that share their locations")
    priors, (batch, height, width, _) = Priors.of(prior_boxes, fields), nchw(locations)
    grid = [batch, height * width, locations.fixed(3) // 4]
    anchors = expand(unsqueeze(cast(arange(grid[2])), 1), [*grid, 1])
    origins = concat([anchors, expand(yolo.cell_positions(height, width), [*grid, 2])], 3)
    boxes = concat([priors.decode(priors.offsets(locations)), flatten(origins, 1, 3)], 2)
    rule = replace(fields.suppression(), background=0)  # whatever background_label_id says
    return detect(layer, boxes, priors.scores(confidences), rule)


@training_toolbox(
    "Python:ActionsDetectionOutputLayer", ignore="min_iou min_overlap num_valid_actions"
)
def actions_output(
    detections: Tensor, *actions: Tensor, num_anchors: Count, use_nms: Unsupported = False
) -> Tensor:
    """Rows of picture, action, the detection's score, the action's, and four corners."""
    if len(actions) != num_anchors or detections.rank != 4 or detections.fixed(3) != 10:
        raise ConversionError("it needs DetectionOutputExtended's rows, and a map for each anchor")
    maps = concat([unsqueeze(x, 0) for x in actions], 0)
    scores = op.GatherND(maps, cast(op.Gather(detections, [7, 0, 9, 8], axis=3), INT64))
    image, _, score, box, _ = split(detections, [1, 1, 1, 4, 3], 3)
    return concat(
        [image, cast(op.ArgMax(scores, axis=3)), score, reduce("Max", scores, [3]), box], 3
    )


@training_toolbox("GRN", ignore="dummy_backward")
def unit_pixels(x: Tensor, *, bias: float = 1e-7) -> Tensor:
    return x / op.Sqrt(reduce("Sum", x * x, [x.axis(1)]) + bias)


@training_toolbox("ScaleFilter", ignore="min_scale max_scale")
def scale_filter(x: Tensor) -> Tensor:
    """It scales channels at random, in training alone."""
    return x
