"""HaloTrouvaille/YOLO-Multi-Backbones-Attention: GhostNet in ultralytics/yolov3.

It writes `group` for groups, and its `pad` counts pixels. Its [se] has biases and a sigmoid.
"""

from dataclasses import dataclass

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count
from ortops.converter.frontends.darknet.cfg import number
from ortops.converter.frontends.darknet.forks import pytorch, ultralytics
from ortops.converter.graph import Tensor, op
from ortops.errors import ConversionError


def has_group(definition: Definition) -> bool:
    return any(record.has("group") for record in definition.layers)


def _identified(definition: Definition) -> str | None:
    found = has_group(definition) and pytorch.first_with(definition, ["se"])
    return "the key group beside an [se]" if found else None


def _is_grouped(clues: Clues) -> str | None:
    return "the key group" if number(clues.record, "group", 1) > 1 else None


_ACTIVATIONS = pytorch.activations("leaky relu swish mish")
halotrouvaille = pytorch.Trainer(_ACTIVATIONS).dialect(
    "halotrouvaille", _identified, **ultralytics.LETTERBOX
)


@dataclass(frozen=True)
class _Block:
    filters: Count = 1
    size: Count = 1
    stride: Count = 1
    pad: Amount = 0
    group: Count = 1
    batch_normalize: bool = False
    activation: str = "linear"


@halotrouvaille("convolutional", maybe=_is_grouped)
def convolutional(layer: LayerContext, x: Tensor, *, fields: _Block) -> Tensor:
    trainer = pytorch.Trainer(_ACTIVATIONS, margin=lambda *_: fields.pad)
    block = pytorch.Block(
        fields.filters,
        [fields.size],
        fields.stride,
        groups=fields.group,
        batch_normalize=fields.batch_normalize,
        activation=fields.activation,
    )
    return trainer.convolutional(layer, x, fields=block)


@halotrouvaille("se")
def squeeze_and_excite(layer: LayerContext, x: Tensor, *, reduction: Count) -> Tensor:
    if (channels := x.fixed(1)) < reduction:
        raise ConversionError(f"{channels} channels cannot be reduced {reduction} times")

    def gate(means: Tensor) -> Tensor:
        hidden = op.Relu(pytorch.dense(layer, means, channels // reduction))
        return op.Sigmoid(pytorch.dense(layer, hidden, channels))

    return pytorch.excited(x, gate)


@halotrouvaille("yolo", role="head", ignore=pytorch.HEAD_IGNORES)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: pytorch.Head) -> Tensor:
    return fields.decode(layer, x)
