"""Give a detector's boxes and scores the form that their reader wants."""

from dataclasses import replace

import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.detections import detection_table
from ortops.converter.graph import building, current
from ortops.converter.graph.models import values_by_name
from ortops.converter.graph.rewriting import apply, drop_identities, prune
from ortops.converter.graph.shapes import reshape
from ortops.converter.passes.deploy import raw, ultralytics
from ortops.converter.passes.deploy.boxes import Arrangement
from ortops.converter.passes.gpu.shortcut import quick_detection_table
from ortops.converter.passes.simplify.constants import fold_constants
from ortops.core.options import Options
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError


def arrange(conversion: Conversion, wanted: Arrangement | None, options: Options) -> None:
    """Replace the outputs that `expose_boxes` made by the wanted ones."""
    if wanted is None:
        return
    model, decoding = conversion.model, replace(conversion.decoding, layout=wanted.layout)
    graph, rule = model.graph, Suppression(**decoding.suppression)
    values, figures = values_by_name(graph), conversion.drift.pop(str(decoding.scores), None)
    boxes, scores = values[str(decoding.boxes)], values[str(decoding.scores)]
    if boxes.rank == 4 and wanted.layout in ("boxes", "ultralytics"):
        raise ConversionError(
            f"each class has boxes of its own, which layout={wanted.layout!r} cannot hold; "
            "'deepstream' and 'raw' can"
        )
    if wanted.layout == "ultralytics":
        ultralytics.take_unit_rgb(conversion)
    position, outputs = 0, {}
    with building(graph) as builder:
        builder.scope = wanted.layout or wanted.layer
        match wanted.layout:
            case None:
                is_for_cuda = options.tune == "gpu" and options.target == "onnxruntime"
                suppress = quick_detection_table if is_for_cuda else detection_table
                table = suppress(boxes, scores, rule, wanted.rows)
                position, outputs = wanted.position, {wanted.name: table}
            case "boxes":
                outputs = {"boxes": boxes, "scores": scores}
            case "deepstream":
                shared = boxes.rank == 3
                corners = reshape(boxes, [*boxes.dims[:2], 1, 4]) if shared else boxes
                outputs = {"boxes": corners, "scores": scores}
            case "ultralytics":
                outputs = {"output0": ultralytics.pack(graph, boxes, scores, rule)}
            case "raw":
                names = [name for head in decoding.maps for name in head["outputs"]]
                decoding = replace(decoding, decoder=raw.cut_decoder(model, names, [boxes, scores]))
        others = [y for y in graph.outputs if y not in (boxes, scores)]
        graph.outputs[:] = [*others[:position], *outputs.values(), *others[position:]]
        for name, y in outputs.items():
            _name_output(y, name, values.get(name))

    if figures:  # they were measured on the boxes and scores
        conversion.drift = {[wanted.name, *outputs][-1]: figures} | conversion.drift
    # Behind a table they keep their names, so that a reopened file can be suppressed anew.
    named = [outputs.get("boxes", boxes).name, scores.name]
    found = [None, None] if wanted.layout in ("raw", "ultralytics") else named
    tables = [*decoding.detections, *([] if wanted.layout else [str(table.name)])]
    conversion.decoding = replace(decoding, boxes=found[0], scores=found[1], detections=tables)
    if wanted.rows:
        conversion.options["max_detections"] = wanted.rows
    if not wanted.layout and conversion.framework == "darknet":
        thresholds = {
            key: decoding.suppression[key] for key in ("score_threshold", "iou_threshold")
        }
        conversion.options["nms"] = thresholds
    apply([prune, fold_constants, drop_identities], model)


def _name_output(y: ir.Value, name: str, holder: ir.Value | None) -> None:
    """An inner tensor gives its name up; an input or another output does not."""
    if holder is None or holder is y:
        y.name = name
    elif holder.is_graph_input() or holder.is_graph_output():
        y.name = current().unique(name)
    else:
        holder.name, y.name = current().unique(name), name


def write_metadata(conversion: Conversion) -> None:
    """Replace whatever a reopened file said of itself."""
    said = conversion.model.metadata_props
    stale = ultralytics.KEYS if said.get("ortops.layout") == '"ultralytics"' else ()
    for key in [key for key in said if key.startswith("ortops.") or key in stale]:
        del said[key]
    said.update(conversion.metadata().properties())
    if conversion.decoding.layout == "ultralytics":
        said.update(ultralytics.properties(conversion))
