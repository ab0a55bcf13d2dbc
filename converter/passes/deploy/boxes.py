"""Bring any detector, from a definition or a file, to one form: boxes and scores as its outputs.

Preprocessing and the other passes then meet one kind of detector. `layouts.arrange` ends this.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.graph import Tensor, building, op
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.checks import CHECK
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.rewriting import operand
from ortops.converter.graph.shapes import concat, flatten, reshape, split
from ortops.converter.passes.deploy import raw, ultralytics
from ortops.core.options import Layout, Options
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

_USUAL_THRESHOLD = 0.25


@dataclass(frozen=True)
class Arrangement:
    """What is to become of the boxes and scores."""

    layout: Layout  # None is the table of detections
    rows: int | None = None
    name: str = "detections"  # the table's
    layer: str = "nms"
    position: int = 0  # the table's, among the outputs


def expose_boxes(conversion: Conversion, options: Options) -> Arrangement | None:
    """Replace the detector's outputs by those that `decoding.boxes` and `.scores` then name."""
    graph, decoding = conversion.model.graph, conversion.decoding
    conversion.decoding = replace(decoding, maps=[])  # only "raw" keeps them
    wants_table = bool(options.max_detections or (options.nms and not options.layout))
    layout = options.layout or (None if wants_table else decoding.layout)
    if not (layout or wants_table or (decoding.detections and not decoding.heads)):
        return None
    threshold = _trees_threshold(conversion, options)
    if decoding.decoder:
        raw.append_decoder(conversion)
    with building(graph) as builder:
        builder.scope = "boxes"
        if (parts := _parts(conversion, decoding.maps, threshold)) is None:
            conversion.decoding = replace(conversion.decoding, boxes=None, scores=None)
            _check_nothing_is_asked(conversion, options)
            return None
        boxes, scores = map(op.Identity, parts[:2])
        maps = raw.expose_maps(conversion, decoding.maps) if layout == "raw" else []
    replaced, others = parts[2], [y for y in graph.outputs if y not in parts[2]]
    rows = options.max_detections or conversion.options.get("max_detections")
    arrangement = Arrangement(layout, None if layout else rows)
    if (table := replaced[0]).name in decoding.detections and (node := table.producer()):
        place = graph.outputs.index(table)
        arrangement = replace(
            arrangement, name=str(table.name), layer=layer_of(node), position=place
        )
    elif decoding.replaced and conversion.framework == "caffe":
        arrangement = replace(arrangement, name=decoding.replaced[0])
    graph.outputs[:] = [boxes, scores, *maps, *others]

    usual = Suppression(
        0.45, score_threshold=_USUAL_THRESHOLD, distance_power=decoding.distance_power
    )
    own = asdict(usual) if decoding.heads else decoding.suppression
    conversion.decoding = replace(
        conversion.decoding,
        layout="boxes",
        boxes=boxes.name,
        scores=scores.name,
        suppression={**own, **(options.nms.given if options.nms else {})},
        heads=[],
        detections=[name for name in decoding.detections if name != table.name],
        decoder=None,
        replaced=(decoding.replaced or [str(y.name) for y in replaced]) if layout else [],
    )
    return arrangement


def _trees_threshold(conversion: Conversion, options: Options) -> float:
    """A class tree's scores lack the objectness, so its threshold is built into them."""
    held = conversion.decoding.suppression.get("score_threshold")
    wanted = options.nms.score_threshold if options.nms else None
    if conversion.decoding.parents and None not in (held, wanted) and held != wanted:
        raise ConversionError(
            f"with a class tree, this file's score threshold of {held} is fixed; "
            "convert it from its cfg again"
        )
    return _USUAL_THRESHOLD if wanted is None else wanted


def _parts(
    conversion: Conversion, maps: Sequence[Mapping[str, Any]], threshold: float
) -> tuple[Tensor, Tensor, Sequence[ir.Value]] | None:
    """Return the boxes, the scores, and the outputs that stand for them now."""
    graph, decoding = conversion.model.graph, conversion.decoding
    values, outputs = values_by_name(graph), graph.outputs
    if decoding.heads:
        heads = [values[name] for name in decoding.heads]
        if len({head.sizes[2] for head in heads}) > 1:
            raise ConversionError("its heads cannot be joined: their numbers of classes differ")
        rows = heads
        if len(decoding.parents) == decoding.classes:
            from ortops.converter.frontends.darknet.tree import Tree

            tree, pjreddie = Tree(decoding.parents), "pjreddie" in conversion.dialects
            rows = [tree.one_class(head, threshold, pjreddie=pjreddie) for head in heads]
        parts = [_columns(head) for head in rows]
        centre, size, joined = (concat([part[i] for part in parts], 1) for i in (0, 1, 3))
        return corners(centre, size), joined, heads
    if decoding.layout == "ultralytics":
        return *ultralytics.unpack(graph, values[str(outputs[0].name)]), outputs[:1]
    boxes, scores = values.get(str(decoding.boxes)), values.get(str(decoding.scores))
    if boxes is None or scores is None:
        return None
    if decoding.layout == "raw":
        return boxes, scores, [values[name] for head in maps for name in head["outputs"]]
    if decoding.layout:
        shared = boxes.rank == 4 and boxes.sizes[2] == 1
        return reshape(boxes, [*boxes.dims[:2], 4]) if shared else boxes, scores, outputs[:2]
    tables = [values[name] for name in decoding.detections]
    is_theirs = len(tables) == 1 and boxes in raw.ancestors(tables)
    return (boxes, scores, tables) if is_theirs else None


def _columns(head: Tensor) -> Sequence[Tensor]:
    """Return a head's centre, size, objectness and scores, from before it joined them if it did."""
    widths, node = [2, 2, 1, head.fixed(2) - 5], head.producer()
    while node and node.op_type in ("Identity", "Reshape") and CHECK not in node.metadata_props:
        node = operand(node).producer()
    if node and node.op_type == "Concat" and node.attributes.get_int("axis") == 3:
        parts = [operand(node, position) for position in range(len(node.inputs))]
        if [part.sizes[3:] for part in parts] == [(width,) for width in widths]:
            return [flatten(part, 1, 3) for part in parts]
    return split(head, widths, 2)


def _check_nothing_is_asked(conversion: Conversion, options: Options) -> None:
    """A detection layer whose parts are of no use here has obeyed `nms` and the rows by itself."""
    decoding, rule = conversion.decoding, conversion.decoding.suppression
    if not decoding.detections and not rule:
        asked = "layout" if options.layout else "nms" if options.nms else "max_detections"
        wide = (
            decoding.coordinates
            and f", with plain boxes; these have {decoding.coordinates} coordinates"
        )
        raise ConversionError(
            f"{asked}= needs a detection head or layer among the outputs{wide or ''}"
        )
    if options.layout:
        raise ConversionError(
            "layout= needs one detection layer among the outputs, with boxes of four corners "
            "from 0 to 1; cut the net with outputs=, or convert it from its definition again"
        )
    held = {**(conversion.options.get("nms") or {}), **rule}
    if options.nms and options.nms.given.items() - held.items():
        raise ConversionError("this model holds its own suppression, whose thresholds are fixed")
    if options.max_detections and not rule:
        raise ConversionError("this model holds its own suppression, whose rows cannot be fixed")
