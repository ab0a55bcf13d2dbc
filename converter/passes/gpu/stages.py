"""Cut a model that takes pictures into the stages that `ortops.load` runs on CUDA."""

from collections.abc import Callable
from functools import partial

import onnx
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.detections import detection_table
from ortops.converter.graph import Tensor, building, op
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.models import extract, new_input, new_model, values_by_name
from ortops.converter.graph.nodes import static_sizes
from ortops.converter.passes.gpu.batches import free_batch
from ortops.converter.passes.gpu.candidates import candidate_table, is_supported
from ortops.converter.passes.gpu.channels_last import PREPROCESS, before_transpose
from ortops.core.stages import (
    BOXES,
    EXACT,
    FRAME,
    NET,
    PACK,
    PREPARE,
    SCORES,
    TABLE,
    TABLES,
    table_stage,
)
from ortops.core.suppression import Suppression

# These make the host wait for a result, which a recording cannot do.
_UNRECORDABLE = ("Compress", "If", "LSTM", "Loop", "NonMaxSuppression", "NonZero", "RNN", "Scan")
_PACKED_AT_ONCE = 4


def cuda_stages(conversion: Conversion) -> tuple[dict[str, onnx.ModelProto], str | None] | None:
    """Return the stages of a finished model, and the batch's symbol if pictures can share one.

    A detector comes in the layout "boxes". None means that the net cannot be recorded.
    This uses the conversion up.
    """
    model, graph, decoding = conversion.model, conversion.model.graph, conversion.decoding
    if len(graph.inputs) > 1 or any(n.domain or n.op_type in _UNRECORDABLE for n in graph):
        return None
    picture = graph.inputs[0]
    assert isinstance(picture, Tensor) and picture.shape is not None
    handed = _handed_over(graph, picture)
    if not handed or decoding.detections or picture.sizes[0] not in (1, None):
        return None
    if any(y.shape is None or y.shape[:1] != picture.shape[:1] for y in graph.outputs):
        return None
    rule = Suppression(**decoding.suppression) if decoding.layout == "boxes" else None
    if rule and not (is_supported(rule) and (decoding.boxes, decoding.scores) == (BOXES, SCORES)):
        return None
    symbol = free_batch(graph, picture)
    outputs = graph.outputs[:2] if rule else list(graph.outputs)
    stages = {
        PACK: _packing(opset := graph.opset_imports[""]),
        PREPARE: extract(model, [picture], handed[:1]),
        NET: extract(model, handed, outputs),
    }
    if frame := handed[1:]:
        stages[FRAME] = extract(model, [picture], frame)
    if rule:
        scores = values_by_name(graph)[SCORES]
        stages[EXACT] = exact_suppression(conversion)
        for level, (length, rounds) in enumerate(TABLES):
            table = partial(candidate_table, rule=rule, length=length, rounds=rounds)
            stages[table_stage(level)] = _suppression(scores, "pictures", opset, table)
    return stages, symbol


def exact_suppression(conversion: Conversion) -> onnx.ModelProto:
    """For a detector in the layout "boxes": a model from one picture's outputs to its table."""
    graph, decoding = conversion.model.graph, conversion.decoding
    suppress = partial(detection_table, rule=Suppression(**decoding.suppression))
    scores = values_by_name(graph)[str(decoding.scores)]
    return _suppression(scores, 1, graph.opset_imports[""], suppress)


def _handed_over(graph: ir.Graph, picture: ir.Value) -> list[ir.Value] | None:
    """Return what the net gets from the picture: the map, and then where a letterbox has put it."""
    prepared = {picture: None}
    for node in graph:
        variables = [x for x in node.inputs if x and x.const_value is None]
        is_ours = layer_of(node) == PREPROCESS and not before_transpose(node.outputs[0])
        is_inner = layer_of(node) == PREPROCESS and all(
            layer_of(reader) == PREPROCESS for reader in node.successors()
        )
        if (is_ours or is_inner) and variables and all(x in prepared for x in variables):
            prepared |= dict.fromkeys(node.outputs)
    handed = [
        x for x in prepared if any(reader.outputs[0] not in prepared for reader in x.consumers())
    ]
    if any(x.dtype != ir.DataType.FLOAT or x.shape is None for x in handed):
        return None
    if any(x.is_graph_output() for x in prepared):
        return None
    maps = [x for x in handed if isinstance(x, Tensor) and x.rank == 4 and None not in x.sizes[1:]]
    frame = [x for x in handed if x not in maps]
    is_fixed = all(static_sizes(x) is not None for x in frame)
    return [*maps, *frame] if len(maps) == 1 and is_fixed else None


def _packing(opset: int) -> onnx.ModelProto:
    parts = [
        new_input(f"part_{i}", [f"bytes_{i}"], ir.DataType.UINT8) for i in range(_PACKED_AT_ONCE)
    ]
    model = new_model(PACK, parts, opset)
    with building(model.graph):
        model.graph.outputs.append(op.Concat(*parts, axis=0))
    return ir.to_proto(model)


def _suppression(
    scores: Tensor, batch: int | str, opset: int, suppress: Callable[[Tensor, Tensor], Tensor]
) -> onnx.ModelProto:
    rows = [batch, scores.sizes[1] or "boxes"]
    inputs = [new_input(BOXES, [*rows, 4]), new_input(SCORES, [*rows, scores.fixed(2)])]
    model = new_model("suppression", inputs, opset)
    with building(model.graph):
        model.graph.outputs.append(op.Identity(suppress(*inputs)))
    model.graph.outputs[0].name = TABLE
    return ir.to_proto(model)
