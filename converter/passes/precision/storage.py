"""Store in fewer bits the weights of layers that compute in float32.

Rounding and packing are two steps, so that the rewrites between them see plain constants.
Runtimes unpack the weights once, when they load the file.
"""

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, current
from ortops.converter.graph.builder import layer_of
from ortops.converter.graph.rewriting import constant, graph_pass
from ortops.converter.graph.shapes import cast
from ortops.converter.passes.precision.backbone import backbone, is_float, is_learned

_LIMITS = np.finfo(np.float16)
_FINEST = float(_LIMITS.smallest_subnormal)
_WORTH_HALVING = 256  # values; fewer would not pay for the nodes that unpack them
_WORTH_BYTES = 1024


def _halved(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(np.float16)


def survives_halving(array: Array) -> bool:
    """Tell whether the largest value is neither too large nor too small to keep its digits."""
    peak = max(-array.min(initial=0), array.max(initial=0))
    return bool(peak == 0 or 4 * float(_LIMITS.smallest_normal) <= peak <= float(_LIMITS.max) / 2)


def to_bytes(array: Array) -> Array:
    """Round each filter to 255 levels. Its step has four bits, so float16 holds them too."""
    if array.size < _WORTH_BYTES or not survives_halving(array):
        return array
    peaks = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True)
    fraction, exponent = np.frexp(peaks / 127)
    steps = np.ldexp(np.ceil(fraction * 16) / 16, exponent)
    steps = np.maximum(np.ceil(steps / _FINEST), 1) * _FINEST
    return np.asarray(np.rint(array / steps) * steps, np.float32)


def round_to_halves(graph: ir.Graph) -> None:
    nodes = [node for node in graph.all_nodes() if is_learned(node) or node.op_type == "MatMul"]
    nodes += [node for node in backbone(graph) if node.op_type == "Gather"]  # embeddings
    for value in {x for node in nodes for x in node.inputs if x and is_float(x)}:
        array = constant(value)
        if array is not None and array.size >= _WORTH_HALVING and survives_halving(array):
            value.const_value = ir.tensor(_halved(array).astype(np.float32), name=value.name)


@graph_pass
def pack_weights(model: ir.Model) -> None:
    """Store each constant in the smallest type that loses nothing."""
    graph = model.graph
    for value in list(filter(is_float, graph.initializers.values())):
        current().scope = layer_of(value.consumers()[0]) if value.uses() else "graph"
        if (unpacked := _packed(np.asarray(constant(value)))) is not None:
            value.replace_all_uses_with(unpacked)


def _packed(array: Array) -> Tensor | None:
    if array.size < _WORTH_HALVING or not np.array_equal(halves := _halved(array), array):
        return None
    filters = array.size >= _WORTH_BYTES and array.ndim > 1 and np.isfinite(array).all()
    # One filter rules out most tensors, and far sooner than all of them would.
    if filters and _levels(array[:1]) and (levels := _levels(array)):
        return cast(levels[0]) * levels[1]
    return cast(halves)


def _levels(array: Array) -> tuple[Array, Array] | None:
    """Write each filter as int8 times its own step, if that is exact."""
    units = (array / _FINEST).astype(np.int64)
    steps = np.gcd.reduce(units.reshape(len(units), -1), axis=1).clip(1)
    units //= (steps := steps.reshape(-1, *[1] * (array.ndim - 1)))
    return (units.astype(np.int8), steps * _FINEST) if np.abs(units).max() <= 127 else None
