"""WongKinYiu's yolor, PyTorch_YOLOv4 and ScaledYOLOv4 (its `yolov4-csp` branch): one code base.

It descends from ultralytics/yolov3, but its [yolo] decodes as YOLOv5 does, and its [reorg] is
YOLOv5's Focus. activation=silu and YOLOR's sections identify it.
"""

import operator
from collections.abc import Callable

import numpy as np

from ortops.converter.frontends.blocks import custom, regions, yolo
from ortops.converter.frontends.blocks.convolution import convolve
from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.darknet.forks import pytorch, ultralytics
from ortops.converter.frontends.darknet.layers import joins
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, as_map
from ortops.converter.frontends.darknet.weights import unsaved
from ortops.converter.graph import Array, Dim, Tensor, current, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    concat,
    expand,
    flatten,
    narrow,
    nchw,
    pad,
    product,
    reshape,
    split,
    transpose,
    unsqueeze,
)
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError


def _identified(definition: Definition) -> str | None:
    own = [kind for kind in wongkinyiu if kind.startswith("implicit_") or kind in _COMBINATIONS]
    own.append("deformableconvolutional")
    return pytorch.first_with(definition, own, activation="silu")


trainer = pytorch.Trainer(
    pytorch.activations("leaky swish mish logistic", silu=ACTIVATIONS["swish"]),
    ultralytics.EPSILON,
    ultralytics.margin,
)
wongkinyiu = trainer.dialect("wongkinyiu", _identified, **ultralytics.LETTERBOX)
wongkinyiu("convolutional", maybe=ultralytics.has_several_sizes)(trainer.convolutional)
wongkinyiu("route2")(joins.route)
wongkinyiu("route3")(joins.route)


@wongkinyiu("yolo", role="head", ignore=pytorch.HEAD_IGNORES, maybe=ultralytics.of_its_family)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: pytorch.Head) -> Tensor:
    return fields.decode(layer, op.Sigmoid(x), scale_x_y=2.0, squared=True)


@wongkinyiu("route_lhalf")
def first_halves(first: Tensor, *others: Tensor) -> Tensor:
    return concat([narrow(x, 1, 0, x.fixed(1) // 2) for x in map(as_map, (first, *others))], 1)


@wongkinyiu("reorg", ignore="stride")
def focus(x: Tensor) -> Tensor:
    """Space-to-depth by two, with the row counting faster than the column."""
    batch, channels, height, width = nchw(x)
    custom.blocked_dims(x, 2)
    blocks = reshape(x, [batch, channels, height // 2, 2, width // 2, 2])
    dims = [batch, 4 * channels, height // 2, width // 2]
    return reshape(transpose(blocks, 0, 5, 3, 1, 2, 4), dims)


@wongkinyiu("deformableconvolutional")
def deformable(layer: LayerContext, x: Tensor, *, fields: pytorch.Block) -> Tensor:
    """Two more convolutions move each tap, and weigh it."""
    batch, channels, size = nchw(x)[0], x.fixed(1), fields.size[0]
    if len(fields.size) > 1 or not fields.stride or not size % 2:
        raise ConversionError("it needs one odd size, and one stride")
    current().reserve(taps := size * size, channels)
    steering, margin = Window.square(3, fields.stride, 1), [size // 2 * fields.pad] * 2

    def convolution() -> Tensor:
        bias = None if fields.batch_normalize else unsaved(layer, fields.filters)
        kernel = unsaved(layer, fields.filters, channels, size, size)
        moves = pytorch.convolved(layer, x, 2 * taps, steering, True)
        weights = op.Sigmoid(pytorch.convolved(layer, x, taps, steering, True))
        rows, columns = moves.dims[2:]
        # Places are (y, x), and count from 1 whatever the padding is.
        cells = op.Gather(yolo.cell_positions(rows, columns), [1, 0], axis=2) * fields.strides[0]
        within = np.indices((size, size)).reshape(2, -1).T - size // 2 + 1
        moves = transpose(reshape(moves, [batch, 2, taps, rows * columns]), 0, 3, 2, 1)
        samples = _sampled(pad(x, margin, margin), flatten(moves + (cells + within), 1, 3))
        samples = reshape(samples, [batch, rows, columns, taps, channels])
        patches = flatten(transpose(samples, 0, 4, 3, 1, 2) * unsqueeze(weights, 1), 1, 3)
        return convolve(patches, kernel.reshape(fields.filters, -1, 1, 1), bias, Window.square(1))

    return trainer.block(layer, fields, convolution)


def _sampled(x: Tensor, places: Tensor) -> Tensor:
    """Read [N, places, 2] bilinearly. Off the map, both neighbours are its edge, and weigh 1."""
    batch, count, _ = places.dims

    def neighbours(place: Tensor, size: Dim) -> list[regions.Tap]:
        low, last = op.Floor(place), cast([size - 1])
        near, far, place = (op.Min(op.Relu(p), last) for p in (low, low + 1, place))
        return [regions.Tap(near, near - place + 1), regions.Tap(far, place - far + 1)]

    ys, xs = split(flatten(places, 0, 2), [1, 1], 1)
    images = unsqueeze(arange(batch * count) // count, 1)
    pixels = transpose(x, 0, 2, 3, 1)
    return regions.mixed(pixels, images, neighbours(ys, x.dims[2]), neighbours(xs, x.dims[3]))


@wongkinyiu("local_avgpool")
def local_avgpool(x: Tensor, *, size: Count, stride: Count) -> Tensor:
    return average_pool(*pytorch.pool_input(x, size, stride), count_padding=True)


@wongkinyiu("sam", ignore="activation")
def spatial_attention(x: Tensor, gate: Tensor) -> Tensor:
    return joins.spatial_attention(x, gate)


@wongkinyiu("scale_channels", ignore="activation scale_wh")
def scale_channels(gate: Tensor, x: Tensor) -> Tensor:
    return x * _fitting(gate, x)


@wongkinyiu("implicit_add")
@wongkinyiu("implicit_mul")
@wongkinyiu("implicit_cat")
def implicit(layer: LayerContext, _: Tensor, *, filters: Count) -> Array:
    return unsaved(layer, 1, filters, 1, 1)


@wongkinyiu("implicit_add_2d")
@wongkinyiu("implicit_mul_2d")
@wongkinyiu("implicit_cat_2d")
def implicit_atoms(layer: LayerContext, _: Tensor, *, filters: Count, atoms: Count) -> Array:
    return unsaved(layer, 1, atoms, filters, 1)


def _fitting(source: Tensor, x: Tensor) -> Tensor:
    pairs = zip(source.sizes[1:], x.sizes[1:], strict=False)
    if source.rank != x.rank or any(a not in (1, None) and b not in (a, None) for a, b in pairs):
        raise ConversionError(f"the shapes {source.shape} and {x.shape} do not join")
    return source


# How a map and what `from` names are combined. A "_2d" form first makes the latter a vector.
_COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "shift_channels": operator.add,
    "control_channels": operator.mul,
    "select_channels": lambda x, source: x * op.Sigmoid(source),
    "alternate_channels": lambda x, source: concat([expand(source, x.dims), x], 1),
}


def combine(layer: LayerContext, x: Tensor, source: Tensor) -> Tensor:
    if (kind := layer.record.type.removesuffix("_2d")) != layer.record.type:
        source = reshape(source, [1, product(source.dims), 1, 1])
    return _COMBINATIONS[kind](x, _fitting(source, x))


for _kind in _COMBINATIONS:
    wongkinyiu(_kind)(combine)
    wongkinyiu(f"{_kind}_2d")(combine)
