"""Tune a model for one session on this machine, as it opens."""

import math
from typing import NamedTuple

import onnx
import onnx_ir as ir

from ortops.converter.conversion import count_flops
from ortops.converter.passes.cpu import rewrite_for_cpu
from ortops.converter.passes.cpu.costs import Processor, assuming
from ortops.core.metadata import Metadata

_RUNS = 40  # nobody asked for a slow start, so it must pay for itself soon


class Tuned(NamedTuple):
    model: onnx.ModelProto | None  # None if no rewrite applies
    threads: int


def tune_for_session(proto: onnx.ModelProto, threads: int) -> Tuned:
    """Rewrite a model, but for its Python ops. With `threads` 0, a tiny net gets one thread."""
    model = ir.from_proto(proto)
    threads = threads or int(_is_tiny(model.graph))
    with assuming(Processor(threads, _RUNS, Metadata.of(proto).preprocess.get("size"))):
        return Tuned(ir.to_proto(model) if rewrite_for_cpu(model) else None, threads)


def _is_tiny(graph: ir.Graph) -> bool:
    """Whether the average kernel is done in about the time that it takes to share it out."""
    shapes = [y.shape for node in graph for y in node.outputs]
    known = [shape.numpy() for shape in shapes if shape is not None and shape.is_static()]
    if len(known) < len(shapes) or (flops := count_flops(graph)) is None:
        return False
    core = Processor(threads=1)
    work = flops / 2 * core.product + sum(map(math.prod, known)) * core.value
    return work < 3 * core.node * len(graph)
