"""Darknet's thresholding and suppression, over all heads together."""

from dataclasses import replace

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.detections import detect_by_class
from ortops.converter.frontends.blocks.suppression import Overlap, best, corners, take
from ortops.converter.graph import building, op
from ortops.converter.graph.shapes import concat, narrow, reduce, split, transpose, unsqueeze
from ortops.core.options import Options
from ortops.errors import ConversionError

OUTPUT = "detections"


def add_nms(conversion: Conversion, options: Options) -> None:
    """Replace the heads among the outputs by one table of detections."""
    graph, decoding = conversion.model.graph, conversion.decoding
    if options.nms is None or (
        decoding.detections and not decoding.heads and not options.nms.given
    ):
        return
    if not decoding.heads:
        raise ConversionError(
            "nms= needs a Darknet detection head among the outputs; "
            "Caffe's detection layers take their thresholds from the definition"
        )
    score, iou = options.nms.over()
    with building(graph, reserved=[OUTPUT]) as builder:
        builder.scope = "nms"
        heads = [op.Identity(value) for value in graph.outputs if value.name in decoding.heads]
        if len({head.sizes[2] for head in heads}) > 1:
            raise ConversionError("nms= needs every head to have the same number of classes")
        classes = heads[0].fixed(2) - 5
        # Few boxes pass in any class, so find those before working class by class.
        tops = [reduce("Max", narrow(head, 2, 5, classes), [2], keep=False) for head in heads]
        _, passing = best(concat(tops, 1), score)
        centre, size, _, scores = split(take(concat(heads, 1), passing), [2, 2, 1, classes], 2)
        rows = detect_by_class(
            unsqueeze(corners(centre, size), 1),
            transpose(scores, 0, 2, 1),
            range(classes),
            score,
            Overlap(iou, distance_power=decoding.distance_power),
        )
    rows.name = OUTPUT
    others = [value for value in graph.outputs if value.name not in decoding.heads]
    graph.outputs.clear()
    graph.outputs.extend([rows, *others])
    conversion.decoding = replace(decoding, heads=[], detections=[OUTPUT])
    conversion.options["nms"] = {"score_threshold": score, "iou_threshold": iou}
