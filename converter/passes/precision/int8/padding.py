"""Integer maps get channels of padding where ONNX Runtime would otherwise take a slow kernel.

Its fast ones read channels in fours, write 16 or more in eights, and are depthwise in sixteens.
"""

import math
from collections.abc import Sequence

from ortops.converter.graph import Tensor
from ortops.converter.passes.precision.int8.operations import (
    CURVES,
    HOMOGENEOUS,
    Operation,
    connected,
)

_CHANNEL_BY_CHANNEL = {*CURVES, *HOMOGENEOUS, "MaxPool", "Mul", "Resize"} - {"PRelu"}


def padded_widths(operations: Sequence[Operation]) -> dict[Tensor, int]:
    """Return each tensor's number of channels as integers."""
    groups: list[Sequence[Tensor]] = []
    multiples: dict[Tensor, int] = {}
    fixed: set[Tensor] = set()
    for each in operations:
        filters = each.filters
        if filters and filters.window and filters.groups == 1:
            groups += [each.inputs, [each.output]]
            multiples.setdefault(each.inputs[0], 4)
            multiples[each.output] = 8 if each.output.fixed(1) > 8 else 16
            continue
        groups.append(each.tensors)
        if filters and filters.is_depthwise:
            multiples[each.output] = 16
        elif each.kind not in _CHANNEL_BY_CHANNEL or len({x.fixed(1) for x in each.tensors}) > 1:
            fixed.update(each.tensors)
    widths: dict[Tensor, int] = {}
    for group in connected(groups):
        multiple = max(multiples.get(x, 1) for x in group) if fixed.isdisjoint(group) else 1
        widths |= {x: math.ceil(x.fixed(1) / multiple) * multiple for x in group}
    return widths
