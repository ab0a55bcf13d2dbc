"""The layout "raw": the graph ends before the heads, and the metadata keeps what was cut off.

That part is kept twice: as each head's settings, for whoever decodes the maps in their own code,
and as a small ONNX model, which serves for any head, a plugin's too.
"""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops.converter.conversion import Conversion
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.models import extract, values_by_name
from ortops.converter.passes.bodies import inline_bodies
from ortops.errors import ConversionError


def ancestors(values: Iterable[ir.Value]) -> set[ir.Value]:
    """Return these values, and all whose contents they are computed from."""
    found, pending = set(), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if (node := value.producer()) and node.op_type != "Shape":
                pending += filter(None, node.inputs)
    return found


def expose_maps(conversion: Conversion, heads: Sequence[Mapping[str, Any]]) -> list[Tensor]:
    """Return what the heads read, to be outputs, and describe them in `decoding.maps`."""
    if not heads:
        raise ConversionError("this file no longer knows its raw maps; convert the model again")
    values, described = values_by_name(conversion.model.graph), []
    maps = {name: values[name] for head in heads for name in head.get("outputs", ())}
    for head in heads:
        entry = {"outputs": [], "constants": [], **head}
        for name in entry.pop("inputs", ()):
            x = values[name]
            if None not in x.sizes and not any(v.is_graph_input() for v in ancestors([x])):
                entry["constants"].append(_numbers(conversion.model, x))
            # A layer may be handed the picture only to show it.
            elif uses := [use for use in x.uses() if layer_of(use.node) == head["layer"]]:
                maps[name] = maps.get(name) or _as_output(x)
                for node, position in uses:
                    node.replace_input_with(position, maps[name])
                entry["outputs"].append(maps[name].name)
        described.append(entry)
    conversion.decoding = replace(conversion.decoding, maps=described)
    return list(maps.values())


def _as_output(x: Tensor) -> Tensor:
    y = op.Identity(x)
    if x.is_graph_input() or x.is_graph_output():
        y.name = current().unique(f"{x.name}_raw")
    else:
        y.name, x.name = x.name, y.name
    return y


def _standalone(model: ir.Model, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> bytes:
    part = ir.from_proto(extract(model, inputs, outputs))
    inline_bodies(part)
    for x in [x for x in part.graph.inputs if not x.uses()]:
        part.graph.inputs.remove(x)
    return ir.to_proto(part).SerializeToString()


def _numbers(model: ir.Model, x: Tensor) -> Any:
    from ortops.session import InferenceSession, internal_options

    session = InferenceSession(_standalone(model, [], [x]), internal_options(threads=1))
    return session.run(None, {})[0].astype(str).astype(float).tolist()  # in the fewest digits


def cut_decoder(model: ir.Model, names: Sequence[str], results: Sequence[ir.Value]) -> str:
    """Return, in Base64, the model that computes the boxes and scores from the named maps."""
    maps = [y for y in model.graph.outputs if y.name in names]
    return base64.b64encode(_standalone(model, [*maps, *model.graph.inputs], results)).decode()


def append_decoder(conversion: Conversion) -> None:
    """Undo the cut, and let `decoding.boxes` and `.scores` name the decoder's outputs."""
    graph, values = conversion.model.graph, values_by_name(conversion.model.graph)
    try:
        stored = onnx.ModelProto.FromString(base64.b64decode(conversion.decoding.decoder or ""))
        decoder = ir.from_proto(stored).graph
        boxes, scores = decoder.outputs
        for x in decoder.inputs:
            x.replace_all_uses_with(values[str(x.name)])
    except (DecodeError, ValueError, KeyError) as error:
        raise ConversionError("the file's ortops.decoder does not fit its outputs") from error
    nodes, constants = list(decoder), list(decoder.initializers.values())
    decoder.outputs.clear()
    decoder.initializers.clear()
    decoder.remove(nodes)
    made = [value for node in nodes for value in node.outputs]
    named: list[ir.Node | ir.Value] = [*nodes, *constants, *made]
    for item in named:
        item.name = f"decoder/{item.name}"
    for constant in constants:
        graph.register_initializer(constant)
    graph.extend(nodes)
    conversion.decoding = replace(conversion.decoding, boxes=boxes.name, scores=scores.name)
