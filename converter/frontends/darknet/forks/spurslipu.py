"""SpursLipu/YOLOv3v4-ModelCompression-MultidatasetTraining-Multibackbone, without quantization.

It descends from ultralytics/yolov3, with PyTorch's usual epsilon. [depthwise], h_swish, and an [se]
with `filters` or `reduction` identify it.
"""

from dataclasses import replace

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.darknet.forks import halotrouvaille, pytorch, ultralytics
from ortops.converter.frontends.darknet.weights import stream_of
from ortops.converter.graph import Tensor, op
from ortops.errors import ConversionError


def _identified(definition: Definition) -> str | None:
    if halotrouvaille.has_group(definition):
        return None
    if any(r.type == "se" and r.has("filters", "reduction") for r in definition.layers):
        return "an [se] with filters or reduction"
    return pytorch.first_with(definition, ["depthwise"], activation="h_swish")


def _hard_sigmoid(x: Tensor) -> Tensor:
    return op.HardSigmoid(x, alpha=1 / 6, beta=0.5)


trainer = pytorch.Trainer(
    pytorch.activations("leaky relu relu6 mish", h_swish=lambda x: x * _hard_sigmoid(x))
)
spurslipu = trainer.dialect("spurslipu", _identified, **ultralytics.LETTERBOX)


@spurslipu("depthwise")
def depthwise(layer: LayerContext, x: Tensor, *, fields: pytorch.Block) -> Tensor:
    if stream_of(layer) and not fields.batch_normalize:
        raise ConversionError(
            "without batch_normalize, its trainer leaves the bias out of a .weights file; "
            "give the .pt checkpoint instead"
        )
    return trainer.convolutional(layer, x, fields=replace(fields, groups=x.fixed(1)))


@spurslipu("se", ignore="filters")
def squeeze_and_excite(layer: LayerContext, x: Tensor, *, reduction: Count = 4) -> Tensor:
    return pytorch.excited(
        x, lambda means: _hard_sigmoid(pytorch.bottleneck(means, reduction, layer.weights))
    )


@spurslipu(
    "yolo",
    role="head",
    ignore=pytorch.HEAD_IGNORES,
    maybe=pytorch.has_ultralytics_names,
)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: pytorch.Head) -> Tensor:
    return fields.decode(layer, x)
