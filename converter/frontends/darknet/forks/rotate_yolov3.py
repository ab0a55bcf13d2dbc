"""ming71/rotate-yolov3, whose boxes have an angle. A `mask` written as a range identifies it.

Its `leaky` is a PReLU. Two settings lie outside the cfg, and are taken at their defaults:
context_factor=1 and arc="default".
"""

import functools
import re

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks import activations, yolo
from ortops.converter.frontends.blocks.convolution import convolve
from ortops.converter.frontends.blocks.deformable import deformed_patches
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.darknet.cfg import word
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.frontends.darknet.weights import companion, unsaved
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.shapes import pad, split
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

_RANGE = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")
_ANGLES = np.arange(-90, 90, 15)  # those of each size in a file of anchors


def _identified(definition: Definition) -> str | None:
    masks = (word(record, "mask") for record in definition.layers if record.type == "yolo")
    return next((f"mask={mask}" for mask in masks if _RANGE.fullmatch(mask)), None)


def _prelu(layer: LayerContext, x: Tensor) -> Tensor:
    return activations.leaky(x, unsaved(layer, 1).item())


trainer = pytorch.Trainer(pytorch.activations("") | {"leaky": _prelu})
rotate_yolov3 = trainer.dialect("rotate_yolov3", _identified, resize="letterbox", fill=128)


@rotate_yolov3("se", ignore="channels")
def squeeze_and_excite(layer: LayerContext, x: Tensor) -> Tensor:
    take = functools.partial(unsaved, layer)
    return pytorch.excited(x, lambda means: op.Sigmoid(pytorch.bottleneck(means, 16, take)))


@rotate_yolov3("ga", ignore="channels")
def global_attention(layer: LayerContext, x: Tensor) -> Tensor:
    """A gate from a depthwise row and column, and then squeeze and excitation."""
    gate, channels = x, x.fixed(1)
    for window in (Window([1, 3], before=[0, 1]), Window([3, 1], before=[1, 0])):
        gate = pytorch.convolved(layer, gate, channels, window, True, groups=channels)

    dense = functools.partial(pytorch.dense, layer)
    return pytorch.excited(
        x * op.Sigmoid(gate),
        lambda means: op.Sigmoid(dense(activations.mish(dense(means, 4 * channels)), channels)),
    )


@rotate_yolov3("spconv")
def separable(layer: LayerContext, x: Tensor, *, fields: pytorch.Block) -> Tensor:
    def convolution() -> Tensor:
        channels, bias = x.fixed(1), not fields.batch_normalize
        y = pytorch.convolved(layer, x, channels, trainer.window(fields), bias, groups=channels)
        return pytorch.convolved(layer, y, fields.filters, Window.square(1), bias)

    return trainer.block(layer, fields, convolution)


@rotate_yolov3("dcn")
def deformable(layer: LayerContext, x: Tensor, *, fields: pytorch.Block) -> Tensor:
    """DCNv2 in two groups: one more convolution moves each tap, and weighs it."""
    window, taps, channels = trainer.window(fields), fields.size[0] ** 2, x.fixed(1)
    current().reserve(taps, channels)

    def convolution() -> Tensor:
        bias = unsaved(layer, fields.filters)
        kernel = unsaved(layer, fields.filters, channels, *window.kernel)
        steering = pytorch.convolved(layer, x, 6 * taps, window, True)
        offsets, weights = split(steering, [4 * taps, 2 * taps], 1)
        # A border of zeros makes the map fade out, and moves every position by one.
        patches = deformed_patches(pad(x, [1, 1], [1, 1]), offsets + 1, window, 2)
        own_weight = np.arange(2 * taps).reshape(2, taps).repeat(channels // 2, 0).ravel()
        patches = patches * op.Gather(op.Sigmoid(weights), own_weight, axis=1)
        return convolve(patches, kernel.reshape(fields.filters, -1, 1, 1), bias, Window.square(1))

    return trainer.block(layer, fields, convolution)


def _listed(text: str) -> Array:
    """Read "ara" and then areas / ratios / degrees, as all their combinations."""
    lists = [np.array(part.split(","), float) for part in text.split("/") if part]
    if len(lists) != 3:
        raise ValueError("after 'ara', anchors takes areas / ratios / angles")
    limits.check_parts(len(lists[0]) * len(lists[1]) * len(lists[2]), "anchors")
    area, ratio, angle = (axis.ravel() for axis in np.meshgrid(*lists, indexing="ij"))
    return np.stack([np.sqrt(area * ratio), np.sqrt(area / ratio), np.radians(angle)], 1)


def _clustered(layer: LayerContext, name: str, count: int) -> Array:
    """Read a file of widths and heights."""
    file = companion(layer, name, "anchors")
    lines = file.text().splitlines() if file else ["32 32"] * (count // len(_ANGLES) + 1)
    limits.check_parts(len(lines), "anchors")
    if (sizes := np.loadtxt(lines, ndmin=2)).shape[1] != 2:
        raise ConversionError(f"each line of {name} must hold a width and a height")
    angles = np.tile(np.radians(_ANGLES), len(sizes))
    return np.column_stack([np.repeat(sizes, len(_ANGLES), 0), angles])


@rotate_yolov3("yolo", role="head", ignore=pytorch.HEAD_IGNORES)
def yolo_head(layer: LayerContext, x: Tensor, *, classes: Count, anchors: str, mask: str) -> Tensor:
    """A row has the angle, in radians, after the box."""
    if not (span := _RANGE.fullmatch(mask)):
        raise ConversionError("mask must be a range, such as 0-71")
    first, last = map(int, span.groups())
    is_listed = anchors.startswith("ara")
    known = _listed(anchors[3:]) if is_listed else _clustered(layer, anchors, last)
    if not first <= last < len(known):
        raise ConversionError(f"mask={mask} does not fit its {len(known)} anchors")
    own = known[first : last + 1].astype(np.float32)
    table = yolo.by_anchor(x, len(own), 6, classes)
    box, turn, objectness, scores = split(table, [4, 1, 1, classes], 3)
    box_parts = heads.boxes_of(x, box, own[:, :2], heads.input_size(layer))
    coordinates = [*box_parts, op.Atan(turn) + own[:, 2:]]
    chances = op.Sigmoid(scores) if classes > 1 else None
    return heads.wide_rows(layer, coordinates, op.Sigmoid(objectness), chances)
