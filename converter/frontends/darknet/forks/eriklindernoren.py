"""eriklindernoren/PyTorch-YOLOv3, and the pruners built on it.

It always pads a convolution, and its [yolo] ignores scale_x_y and nms_kind. Only the names in its
checkpoints identify it.
"""

from dataclasses import dataclass

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.darknet.forks import jde, pytorch
from ortops.converter.graph import Tensor


def _identified(definition: Definition) -> str | None:
    return None if jde.identified(definition) else pytorch.checkpoint_with(definition, r"conv_\d+")


trainer = pytorch.Trainer(
    pytorch.activations("leaky mish logistic swish"), margin=lambda size, _: (size - 1) // 2
)
eriklindernoren = trainer.dialect(
    "eriklindernoren", _identified, resize="letterbox", fill=0, interpolation="nearest"
)


@dataclass(frozen=True)
class Head(pytorch.Head):
    new_coords: bool = False


@eriklindernoren("yolo", role="head", ignore=pytorch.HEAD_IGNORES)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: Head) -> Tensor:
    return fields.decode(layer, x, squared=fields.new_coords)
