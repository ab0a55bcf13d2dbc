"""Darknet's thresholding and suppression, over all heads together."""

from dataclasses import dataclass

import onnx_ir as ir

from ortops.converter.frontends.blocks.detections import detect_by_class
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, take
from ortops.converter.graph import building, op
from ortops.converter.graph.shapes import concat, narrow, reduce, split, transpose, unsqueeze
from ortops.core.metadata import Metadata
from ortops.errors import ConversionError

OUTPUT = "detections"


@dataclass(frozen=True)
class Nms:
    score_threshold: float = 0.25
    iou_threshold: float = 0.45

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 1:
                raise ConversionError(f"{name} must lie between 0 and 1, not {value}")


def add_nms(model: ir.Model, nms: Nms, metadata: Metadata) -> None:
    """Replace the heads among the outputs by one table of detections."""
    if not metadata.heads:
        if metadata.detections and nms == Nms():
            return
        raise ConversionError(
            "nms= needs a Darknet detection head among the outputs; "
            "Caffe's detection layers take their thresholds from the definition"
        )
    graph = model.graph
    with building(graph, reserved=[OUTPUT]) as builder:
        builder.scope = "nms"
        heads = [op.Identity(value) for value in graph.outputs if value.name in metadata.heads]
        if len({head.sizes[2] for head in heads}) > 1:
            raise ConversionError("nms= needs every head to have the same number of classes")
        classes = heads[0].fixed(2) - 5
        # Few boxes pass in any class, so find those before working class by class.
        tops = [reduce("Max", narrow(head, 2, 5, classes), [2], keep=False) for head in heads]
        _, passing = best(concat(tops, 1), nms.score_threshold)
        centre, size, _, scores = split(take(concat(heads, 1), passing), [2, 2, 1, classes], 2)
        rows = detect_by_class(
            unsqueeze(corners(centre, size), 1),
            transpose(scores, 0, 2, 1),
            range(classes),
            nms.score_threshold,
            Overlap(nms.iou_threshold, distance_power=metadata.distance_power),
        )
    rows.name = OUTPUT
    others = [value for value in graph.outputs if value.name not in metadata.heads]
    graph.outputs.clear()
    graph.outputs.extend([rows, *others])
    metadata.heads, metadata.detections = [], [OUTPUT]
