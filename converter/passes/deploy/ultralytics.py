"""What Ultralytics and Frigate feed, and read: the layout of a YOLOv8 export."""

import math

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.suppression import corners
from ortops.converter.graph import Tensor, building
from ortops.converter.graph.shapes import cast, concat, split, transpose
from ortops.converter.passes.deploy.preprocess import in_net_colours, mean_and_scale, normalized
from ortops.converter.passes.deploy.settings import check_known
from ortops.core.suppression import Suppression
from ortops.errors import ConversionError

KEYS = ("task", "names", "imgsz", "stride", "batch", "channels", "args")
_FED = {"mean": 0, "scale": 1 / 255, "channels": "rgb", "picture": "rgb"}


def pack(graph: ir.Graph, boxes: Tensor, scores: Tensor, rule: Suppression) -> Tensor:
    """Its readers take each box's highest score, so a background's must be zero."""
    if rule.background is not None:
        scores = scores * (np.arange(scores.fixed(2)) != rule.background).astype(np.float32)
    (low, high), pixels = split(boxes, [2, 2], 2), _pixels(graph)
    columns = [(low + high) * (pixels * 0.5), (high - low) * pixels, scores]
    return transpose(concat(columns, 2), 0, 2, 1)


def unpack(graph: ir.Graph, table: Tensor) -> tuple[Tensor, Tensor]:
    centre, size, scores = split(transpose(table, 0, 2, 1), [2, 2, table.fixed(1) - 4], 2)
    pixels = _pixels(graph)
    return corners(centre / pixels, size / pixels), scores


def _picture(graph: ir.Graph) -> Tensor:
    for x in graph.inputs:
        if isinstance(x, Tensor) and x.rank == 4:
            return x
    raise ConversionError("layout='ultralytics' measures in pixels, but no input is a picture")


def _axes(picture: Tensor) -> tuple[int, int, int]:
    """Return the axes of the channels, the height and the width."""
    return (3, 1, 2) if picture.dtype == ir.DataType.UINT8 else (1, 2, 3)


def _pixels(graph: ir.Graph) -> Tensor:
    _, height, width = _axes(x := _picture(graph))
    return cast([x.dims[width], x.dims[height]])


def take_unit_rgb(conversion: Conversion) -> None:
    """Let a net that was trained otherwise take RGB from 0 to 1, which is all that they feed."""
    graph, settings = conversion.model.graph, conversion.preprocess
    if settings["in_graph"] or len(graph.inputs) > 1 or _FED.items() <= settings.items():
        return
    with building(graph) as builder:
        builder.scope, data = "preprocess", _picture(graph)
        readers = list(data.uses())
        if data.fixed(1) not in (1, 3):
            return
        check_known(settings, in_graph=False)
        x = (
            data
            if data.fixed(1) == 1
            else in_net_colours(data, False, settings | {"picture": "rgb"})
        )
        x = normalized(x * 255, settings)
        for node, position in readers:
            node.replace_input_with(position, x)
    graph.sort()
    if "fill" in settings and settings["channels"] == "bgr" and np.size(settings["fill"]) == 3:
        settings["fill"] = settings["fill"][::-1]
    mean, scale = mean_and_scale(data, settings)
    trained = {"mean": mean.tolist(), "scale": scale.tolist(), "channels": settings["channels"]}
    settings |= _FED | {"picture": settings["picture"], "trained": trained}


def properties(conversion: Conversion) -> dict[str, str]:
    """Each value is a Python literal."""
    decoding, x = conversion.decoding, _picture(conversion.model.graph)
    batch, (channels, *sizes) = x.sizes[0], (x.sizes[axis] for axis in _axes(x))
    declared = conversion.preprocess.get("size") or [640, 640]
    size = [own or usual for own, usual in zip(sizes, declared, strict=True)]
    names = conversion.labels or [f"class {label}" for label in range(decoding.classes or 0)]
    values = [
        "detect",
        dict(enumerate(names[decoding.suppression.get("first_label", 0) :])),
        size,
        math.gcd(32, *filter(None, sizes)),  # Ultralytics rounds the size up to a multiple of it
        batch or 1,
        channels,
        {"batch": batch or 1, "dynamic": None in sizes, "nms": False},
    ]
    return {key: str(value) for key, value in zip(KEYS, values, strict=True)}
