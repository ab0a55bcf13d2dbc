"""Tell SSD's forks apart by how many location values a net predicts for each cell of a map."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from ortops.converter.frontends.caffe.messages import CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.lowering import Lowering
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.weights import Weights
from ortops.core.options import Options

PriorBoxFields = TypeVar("PriorBoxFields")
_KEEP_WIDTH = {"Concat", "Flatten", "Permute", "Reshape", "Split", "BatchNorm", "Scale"}


def locations_fit(
    net: Definition, kind: type[PriorBoxFields], per_cell: Callable[[PriorBoxFields], int]
) -> bool | None:
    """Whether the net predicts `per_cell` values for each PriorBox, with its fields read as `kind`.

    None where the definition does not show it.
    """
    priors, sources = _priors_and_locations(net)
    if not priors or any(record is None or record.type != "PriorBox" for record in priors):
        return None
    try:
        wanted = {record: per_cell(_read(record, kind)) for record in priors if record}
    except ValueError:  # they are not this fork's fields
        return False
    widths = [blob.producer.values("num_output") if blob.producer else [] for blob in sources]
    if len(widths) == len(wanted) and all(widths):
        return widths == [[str(width)] for width in wanted.values()]
    return None if any(blob.producer for blob in sources) else _totals_fit(net, wanted, sources)


def _read(record: Record, kind: type[PriorBoxFields]) -> PriorBoxFields:
    binder = CaffeBinder(record)
    arguments = binder.bind(kind, next(iter(blocks(record.fields, "prior_box_param")), {}))
    if binder.problems:
        raise ValueError(binder.problems)
    return kind(**arguments)


def _priors_and_locations(net: Definition) -> tuple[list[Record | None], list[Blob]]:
    for record in net.layers:
        if record.type == "DetectionOutput" and len(record.inputs) >= 3:
            if record.values("share_location") in ([], ["true"], ["True"], ["1"]):
                locations, _, priors = (list(_sources(blob)) for blob in record.inputs[:3])
                return [blob.producer for blob in priors], locations
            return [], []
    # A net that was cut before its DetectionOutput still names its heads as SSD's scripts do.
    heads = {r.inputs[0]: r for r in net.layers if r.inputs and r.outputs and "loc" in r.name}
    pairs = [(r, heads.get(r.inputs[0])) for r in net.layers if r.type == "PriorBox" and r.inputs]
    return [prior for prior, head in pairs if head], [head.outputs[0] for _, head in pairs if head]


def _sources(blob: Blob) -> Iterator[Blob]:
    """Look through the layers that only rearrange and join the parts of a bottom."""
    stack, seen = [blob], set()
    while stack:
        if (blob := stack.pop()) not in seen:
            seen.add(blob)
            if blob.producer and blob.producer.type in _KEEP_WIDTH:
                stack += reversed(blob.producer.inputs)
            else:
                yield blob


def _totals_fit(net: Definition, wanted: dict[Record, int], inputs: list[Blob]) -> bool | None:
    """Where the locations are inputs of the net, only the sizes of the maps tell."""
    maps = [blob for record in wanted for blob in record.inputs[:1]]
    start = replace(net, layers=net.needed(maps), outputs=[*maps, *inputs])
    try:
        tensors = Lowering(start, Options(), Weights()).run().tensors
        given = sum(_count(tensors[x].sizes[1:]) for x in inputs)
        cells = [_count(tensors[x].sizes[2:]) for x in maps]
        return given == sum(n * each for n, each in zip(cells, wanted.values(), strict=True))
    except (KeyError, ValueError):  # a symbolic size, or a problem that the conversion reports
        return None


def _count(sizes: tuple[int | None, ...]) -> int:
    if None in sizes:
        raise ValueError(sizes)
    return math.prod(filter(None, sizes))
