"""Zhongdao/Towards-Realtime-MOT, the JDE tracker. `embedding_dim` in [net] identifies it."""

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.darknet.definition import header_has
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import cast, expand, reduce, split
from ortops.errors import ConversionError


def identified(definition: Definition) -> str | None:
    return header_has(definition, "embedding_dim")


trainer = pytorch.Trainer(pytorch.activations("leaky"))
jde = trainer.dialect("jde", identified, resize="letterbox", fill=127.5)


@jde("yolo", role="head", ignore=pytorch.HEAD_IGNORES)
def yolo_head(layer: LayerContext, x: Tensor, *, fields: pytorch.Head) -> Tensor:
    """A row is the box, its cell's embedding at unit length, and the score twice."""
    anchors = fields.sizes
    if (length := x.fixed(1) - 6 * len(anchors)) < 1 or fields.classes != 1:
        raise ConversionError("it needs one class, 6 channels for each anchor, and an embedding")
    boxes, embedding = split(x, [6 * len(anchors), length], 1)
    shift, growth, absent, present = split(
        yolo.by_anchor(boxes, len(anchors), 5, 1), [2, 2, 1, 1], 3
    )
    sizes = anchors / cast(heads.input_size(layer)[::-1])
    centre = shift * sizes + yolo.cell_positions(*x.dims[2:]) / cast(x.dims[:1:-1])
    embedding = yolo.by_anchor(embedding, 1, length, 0)
    embedding = embedding / op.Max(op.Sqrt(reduce("Sum", embedding * embedding, [3])), 1e-12)
    coordinates = [centre, op.Exp(growth) * sizes, expand(embedding, [*shift.dims[:3], length])]
    return heads.wide_rows(layer, coordinates, op.Sigmoid(present - absent), None)
