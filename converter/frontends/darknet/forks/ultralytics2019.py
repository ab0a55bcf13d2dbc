"""ultralytics/yolov3 of 2019, which lives on in pruners: tanluren/yolov3-channel-and-layer-pruning.

It has PyTorch's usual epsilon. With one class it trains no class score, and takes the objectness.
Nothing in the files identifies it. Its setting arc is taken to be "default".
"""

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import expand

trainer = pytorch.Trainer(pytorch.activations("leaky mish"))
ultralytics2019 = trainer.dialect("ultralytics2019", None, resize="letterbox", fill=128)


@ultralytics2019(
    "yolo", role="head", ignore=pytorch.HEAD_IGNORES, maybe=pytorch.has_ultralytics_names
)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: pytorch.Head) -> Tensor:
    if fields.classes > 1:
        return fields.decode(layer, x)
    return fields.decode(layer, x, classify=lambda scores: expand(1.0, scores.dims))
