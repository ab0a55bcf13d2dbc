"""microsoft/singleshotpose, whose [region] gives points: an object's centre and its eight corners.

`num_keypoints` in [net] or coords=18 identifies it. Its [reorg] is a true space-to-depth.
"""

from typing import Annotated

from ortops.converter import limits
from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count, at_least
from ortops.converter.frontends.darknet.cfg import number
from ortops.converter.frontends.darknet.definition import header_has
from ortops.converter.frontends.darknet.forks import pytorch
from ortops.converter.frontends.darknet.layers import heads, joins, spatial
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import split
from ortops.errors import ConversionError


def _identified(definition: Definition) -> str | None:
    if any(r.type == "region" and number(r, "coords", 4) == 18 for r in definition.layers):
        return "a [region] with coords=18"
    return header_has(definition, "num_keypoints")


def _has_points(clues: Clues) -> str | None:
    coords = number(clues.record, "coords", 4)
    return f"coords={coords}" if coords > 4 and coords % 2 == 0 else None


trainer = pytorch.Trainer(pytorch.activations("leaky relu"), epsilon=1e-4)
singleshotpose = trainer.dialect("singleshotpose", _identified, likely=True)
singleshotpose("reorg")(spatial.reorg3d)
singleshotpose("shortcut")(joins.shortcut)


@singleshotpose("maxpool")
def maxpool(x: Tensor, *, size: Count | None = None, stride: Count = 1) -> Tensor:
    if stride == 1:
        return spatial.maxpool(x, size=2)
    return spatial.maxpool(x, size=size, stride=stride, padding=0)


@singleshotpose("region", role="head", ignore=f"{heads.TRAINING} anchors softmax", when=_has_points)
def region(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    coords: Annotated[int, at_least(4)],
) -> Tensor:
    """Each point is an x and a y from 0 to 1. Only the first is held within its cell."""
    if coords % 2:
        raise ConversionError(f"coords={coords} must be even, with two for each point")
    limits.check_parts(coords // 2, "points")
    table = yolo.by_anchor(x, num, coords + 1, classes)
    first, *others, objectness, scores = split(table, [*[2] * (coords // 2), 1, classes], 3)
    points = [yolo.centres(x, offsets) for offsets in (op.Sigmoid(first), *others)]
    return heads.wide_rows(layer, points, op.Sigmoid(objectness), op.Softmax(scores))
