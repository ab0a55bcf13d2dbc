"""Let a model take a uint8 picture of any size, and give boxes in that picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.blocks.resampling import bilinear
from ortops.converter.graph import Array, Dim, Tensor, building, op
from ortops.converter.graph.inference import named_sizes
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    maximum,
    minimum,
    narrow,
    pad,
    reduce,
    split,
    transpose,
)
from ortops.converter.passes.deploy.settings import check_known, settle
from ortops.core.metadata import Decoding
from ortops.core.options import Options
from ortops.errors import ConversionError

INPUT = "image"
_LUMA = {"r": 0.299, "g": 0.587, "b": 0.114}
_FILTERS: dict[str, dict[str, Any]] = {  # as OpenCV's
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "nearest": {
        "mode": "nearest",
        "nearest_mode": "floor",
        "coordinate_transformation_mode": "asymmetric",
    },
}


def add_preprocess(conversion: Conversion, options: Options) -> None:
    """Settle how pictures are prepared, and put that in front of the net if asked."""
    if conversion.preprocess.get("in_graph"):
        if options.preprocess.given.keys() - {"in_graph"}:
            raise ConversionError(
                "this file holds its preprocessing; convert it again to change that"
            )
        return
    settings = conversion.preprocess = settle(conversion, options.preprocess)
    if settings["in_graph"]:
        _prepend(conversion.model.graph, settings, conversion.decoding)


def picture_input(graph: ir.Graph) -> ir.Value:
    for value in graph.inputs:
        if value.shape is not None and len(value.shape) == 4 and value.shape[1] in (1, 3):
            return value
    shapes = ", ".join(f"{value.name!r} {value.shape}" for value in graph.inputs)
    raise ConversionError(f"a picture needs an input of [N, 1 or 3, H, W]; the model has {shapes}")


def _prepend(graph: ir.Graph, settings: dict[str, Any], decoding: Decoding) -> None:
    data = picture_input(graph)
    assert data.shape is not None
    check_known(settings)
    batch, channels, *own = named_sizes(data.shape)
    others = [value.name for value in (*graph.inputs, *graph.outputs) if value is not data]
    picture = Tensor(
        name=INPUT if INPUT not in others else f"{INPUT}_uint8",
        shape=ir.Shape([batch, *settings.get("picture_size", ("image_height", "image_width")), 3]),
        type=ir.TensorType(ir.DataType.UINT8),
    )
    for value in (data, *graph.initializers.values(), *(v for n in graph for v in n.outputs)):
        if value.name == picture.name:
            value.name = f"preprocess/{picture.name}"
    graph.inputs[graph.inputs.index(data)] = picture
    with building(graph, reserved=[str(picture.name)]) as builder:
        builder.scope = "preprocess"
        x = cast(transpose(picture, 0, 3, 1, 2))
        wished = settings.get("size") or x.dims[2:]
        size = [o if isinstance(o, int) else w for o, w in zip(own, wished, strict=True)]
        if settings["resize"] == "cover" and int in map(type, own):
            raise ConversionError("resize='cover' needs a net whose height and width are symbolic")
        scaled = _scaled_size(x.dims[2:], _before_crop(size, settings), settings["resize"])
        x = in_net_colours(_resized(x, scaled, settings), channels == 1, settings)
        if settings["resize"] != "cover" and scaled != size:
            x, margins = _centred(x, size, settings)
            _restore_boxes(graph, decoding, size, scaled, margins)
        x = normalized(x, settings)
        data.replace_all_uses_with(x)
    graph.sort()
    if np.ndim(settings["mean"]) == 3:  # the graph holds the whole mean picture now
        settings["mean"] = np.mean(settings["mean"], axis=(1, 2)).tolist()


def _before_crop(size: Sequence[Dim], settings: Mapping[str, Any]) -> list[Dim]:
    """Return the size of which the net sees the central fraction."""
    if "central_fraction" not in settings:
        return list(size)
    return [
        round(side / part) if isinstance(side, int) else side * 2**16 // round(part * 2**16)
        for side, part in zip(size, np.resize(settings["central_fraction"], 2), strict=True)
    ]


def _scaled_size(picture: Sequence[Dim], size: Sequence[Dim], resize: str) -> list[Dim]:
    """Keep the aspect: fit inside `size` for a letterbox, or else cover it."""
    if resize == "stretch":
        return list(size)
    bound = minimum if resize == "letterbox" else maximum
    return [maximum(bound(size[a], picture[a] * size[1 - a] // picture[1 - a]), 1) for a in (0, 1)]


def _resized(x: Tensor, size: Sequence[Dim], settings: Mapping[str, Any]) -> Tensor:
    if (kind := settings.get("interpolation", "linear")) not in _FILTERS:
        raise ConversionError(
            f"the definition resizes by {kind!r}, which ONNX lacks; "
            f"choose one of {', '.join(_FILTERS)} with --interpolation"
        )
    if kind == "linear":
        return bilinear(x, *size, align_corners=settings["align_corners"])
    dims = [*x.dims[:2], *size]
    resized = op.Resize(x, None, None, dims, **_FILTERS[kind]).shaped(dims)
    return op.Clip(resized, 0.0, 255.0) if kind == "cubic" else resized


def in_net_colours(x: Tensor, grey: bool, settings: Mapping[str, Any]) -> Tensor:
    if grey:
        return reduce(
            "Sum", x * np.reshape([_LUMA[c] for c in settings["picture"]], (3, 1, 1)), [1]
        )
    return x if settings["picture"] == settings["channels"] else op.Gather(x, [2, 1, 0], axis=1)


def _centred(
    x: Tensor, size: Sequence[Dim], settings: Mapping[str, Any]
) -> tuple[Tensor, list[Dim]]:
    """Bring x to `size`, and say where its corner then lies."""
    frame, margins = x.dims[2:], list[Dim]([0, 0])
    if settings["resize"] == "letterbox":
        frame = tuple(_before_crop(size, settings))
        margins = [(wanted - own) // 2 for wanted, own in zip(frame, x.dims[2:], strict=True)]
        x = _filled(x, frame, margins, settings.get("fill", 127.5))
    for axis in (0, 1):
        if frame[axis] != size[axis]:
            start = (frame[axis] - size[axis]) // 2
            x, margins[axis] = narrow(x, 2 + axis, start, size[axis]), margins[axis] - start
    return x.shaped([*x.dims[:2], *size]), margins


def _filled(x: Tensor, frame: Sequence[Dim], margins: Sequence[Dim], fill: Any) -> Tensor:
    if isinstance(fill, str):  # Pad cannot reflect further than the picture is wide
        for axis in (0, 1):
            places, last = arange(frame[axis]) - margins[axis], x.dims[2 + axis] - 1
            if fill == "reflect":
                places = op.Mod(places, maximum(last * 2, 1))
                places = op.Min(places, last * 2 - places)
            x = op.Gather(x, op.Max(op.Min(places, last), 0), axis=2 + axis)
        return x
    after = [f - own - m for f, own, m in zip(frame, x.dims[2:], margins, strict=True)]
    if np.size(fill) == 1:
        return pad(x, margins, after, float(np.ravel(fill)[0]))
    if np.shape(fill) != (x.fixed(1),):
        raise ConversionError(f"fill has {np.size(fill)} values, but the net {x.fixed(1)} channels")
    colour = np.reshape(fill, (-1, 1, 1))
    return pad(x - colour, margins, after) + colour


def normalized(x: Tensor, settings: Mapping[str, Any]) -> Tensor:
    mean, scale = mean_and_scale(x, settings)
    x = x - mean if mean.any() else x
    return x * scale if (scale != 1).any() else x


def mean_and_scale(x: Tensor, settings: Mapping[str, Any]) -> tuple[Array, Array]:
    """Return both in shapes that broadcast over x."""
    mean, scale = np.array(settings["mean"]), np.array(settings["scale"])
    for name, values, ranks in (("mean", mean, (0, 1, 3)), ("scale", scale, (0, 1))):
        if values.ndim not in ranks or values.shape[:1] not in ((), (1,), (x.fixed(1),)):
            raise ConversionError(
                f"{name} has the shape {list(values.shape)}, but the net has {x.fixed(1)} channels"
            )
    mean = _mean_picture(mean, x) if mean.ndim == 3 else mean.reshape(-1, 1, 1)
    return mean, scale.reshape(-1, 1, 1)


def _mean_picture(mean: Array, x: Tensor) -> Array:
    """Crop the centre, as Caffe does; a picture that does not cover the input gives its average."""
    height, width = x.sizes[2:]
    if height is None or width is None or mean.shape[1] < height or mean.shape[2] < width:
        return np.asarray(mean.mean(axis=(1, 2), keepdims=True))
    top, left = (mean.shape[1] - height) // 2, (mean.shape[2] - width) // 2
    return mean[:, top : top + height, left : left + width]


def _restore_boxes(
    graph: ir.Graph,
    decoding: Decoding,
    size: Sequence[Dim],
    scaled: Sequence[Dim],
    margins: Sequence[Dim],
) -> None:
    """Move boxes from the net's frame to the picture's; both run from 0 to 1."""
    extent = cast(scaled[::-1])
    gain, shift = cast(size[::-1]) / extent, cast(margins[::-1]) / extent
    for position, output in enumerate(graph.outputs):
        if output.name not in (*decoding.heads, *decoding.detections, decoding.boxes):
            continue
        table = op.Identity(output)
        if output.name == decoding.boxes:
            moved = table * concat([gain, gain], 0) - concat([shift, shift], 0)
        elif output.name in decoding.heads:
            centre, span, rest = split(table, [2, 2, table.fixed(2) - 4], 2)
            moved = concat([centre * gain - shift, span * gain, rest], 2)
        else:
            rest, low, high = split(table, [3, 2, 2], 3)
            moved = concat([rest, low * gain - shift, high * gain - shift], 3)
            moved = op.Where(narrow(table, 3, 1, 1) < 0, table, moved)
        graph.outputs[position] = moved
        moved.name, output.name = output.name, moved.name
