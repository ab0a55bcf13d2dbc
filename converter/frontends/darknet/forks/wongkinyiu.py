"""WongKinYiu's yolor, PyTorch_YOLOv4 and ScaledYOLOv4 (its `yolov4-csp` branch): one code base.

It descends from ultralytics/yolov3, but its [yolo] decodes as YOLOv5 does, and its [reorg] is
YOLOv5's Focus. activation=silu and YOLOR's sections identify it.
"""

import operator
from collections.abc import Callable

from ortops.converter.frontends.blocks import custom
from ortops.converter.frontends.blocks.pooling import average_pool
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.darknet.forks import pytorch, ultralytics
from ortops.converter.frontends.darknet.layers import joins
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, as_map
from ortops.converter.frontends.darknet.weights import unsaved
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import concat, expand, narrow, nchw, product, reshape, transpose
from ortops.errors import ConversionError


def _identified(definition: Definition) -> str | None:
    own = [kind for kind in wongkinyiu if kind.startswith("implicit_") or kind in _COMBINATIONS]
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
