"""sowson/darknet, the port to OpenCL. [yolo4] is AlexeyAB's [yolo]; two activations are new."""

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.cfg import word
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS
from ortops.converter.graph import op

# Despite its name, relu10 clips to [-1, 1].
_ACTIVATIONS = {"relu10": ACTIVATIONS["hardtan"], "lelu": lambda x: op.Tanh(x) * 10}
ACTIVATIONS.update(_ACTIVATIONS)


def _identified(definition: Definition) -> str | None:
    words = (word(record, "activation") for record in definition.layers)
    return next((f"activation={name}" for name in words if name in _ACTIVATIONS), None)


sowson = darknet_layer.dialect("sowson", evidence=_identified)
sowson("yolo4", role="head", ignore=heads.TRAINING)(heads.yolo_head)
