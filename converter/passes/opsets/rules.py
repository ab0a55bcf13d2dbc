"""How a node of opset 13 was written before. Each rule names the opset that made it needless.

A rule changes the node in place and returns None, or returns stand-ins for its outputs.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Array, Tensor, building, current, op
from ortops.converter.graph.models import new_input, new_model
from ortops.converter.graph.nodes import copy
from ortops.converter.graph.rewriting import attributes, constant, operand
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

StandIns: TypeAlias = Sequence[Tensor] | None
Rule: TypeAlias = Callable[[ir.Node], StandIns]
RULES: list[tuple[int, Rule]] = []  # applied in this order, newest first


def before(opset: int, op_types: str = "") -> Callable[[Rule], Rule]:
    """Register a rule for these space-separated operators, or for all."""

    def register(rule: Rule) -> Rule:
        kinds = op_types.split()
        RULES.append((opset, lambda n: rule(n) if n.op_type in kinds or not kinds else None))
        return rule

    return register


def _set(node: ir.Node, **settings: Any) -> None:
    for name, value in settings.items():
        node.attributes[name] = ir.convenience.convert_attribute(name, value)


def _given(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def _to_attributes(node: ir.Node, *names: str) -> None:
    """Turn the inputs after the first into attributes."""
    for position, name in enumerate(names, 1):
        if (value := _given(node, position)) is not None:
            if (array := constant(value)) is None:
                raise ConversionError(
                    f"its {node.op_type} would have to compute {name!r}, as for a symbolic size"
                )
            _set(node, **{name: array.item() if name in _SCALARS else array.ravel().tolist()})
    node.resize_inputs(1)


_SCALARS = ("k", "min", "max", "value")


def _is_float(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_floating_point()


@before(13, "Split")
def split_at_computed_lengths(node: ir.Node) -> StandIns:
    if (lengths := _given(node, 1)) is None or constant(lengths) is not None:
        return None
    if current().opset < 10:
        raise ConversionError("its Split would have to compute its lengths, as for a symbolic size")
    ends = itertools.accumulate(op.Gather(lengths, [index]) for index in range(len(node.outputs)))
    axis = operand(node).axis(node.attributes.get_int("axis", 0))
    edges: list[Any] = [[0], *ends]
    return [op.Slice(operand(node), *pair, [axis]) for pair in itertools.pairwise(edges)]


@before(13, "Squeeze Unsqueeze ReduceSum Split")
def axes_as_attributes(node: ir.Node) -> None:
    _to_attributes(node, "split" if node.op_type == "Split" else "axes")


@before(13, "Softmax LogSoftmax")
def softmax_over_the_last_axis(node: ir.Node) -> StandIns:
    """It took all the axes from `axis` on as one."""
    x = operand(node)
    axis, last = x.axis(node.attributes.get_int("axis", -1)), x.rank - 1
    if all(size == 1 for size in x.sizes[axis + 1 :]):
        _set(node, axis=axis)
        return None
    order = [last if a == axis else axis if a == last else a for a in range(x.rank)]
    [y] = op.several(1, node.op_type, op.Transpose(x, perm=order), axis=last)
    return [op.Transpose(y, perm=order)]


@before(13, "Resize")
def resize_with_every_input(node: ir.Node) -> None:
    for position in 1, 2:
        if node.inputs[position] is None:
            node.replace_input_with(position, current().constant(np.zeros(0, np.float32)))


@before(12, "Max Min")
def extremes_of_integers(node: ir.Node) -> StandIns:
    if _is_float(y := operand(node)):
        return None
    for x in (operand(node, position) for position in range(1, len(node.inputs))):
        y = op.Where(x > y if node.op_type == "Max" else x < y, x, y)
    return [y]


@before(12, "GreaterOrEqual LessOrEqual")
def comparisons_by_negation(node: ir.Node) -> StandIns:
    a, b = operand(node), operand(node, 1)
    return [~(a < b if node.op_type == "GreaterOrEqual" else a > b)]


@before(12, "ArgMax ArgMin")
def last_index_by_reversal(node: ir.Node) -> StandIns:
    if (last := node.attributes.pop("select_last_index", None)) is None or not last.value:
        return None
    axes_from_the_start(node)
    x, axis = operand(node), node.attributes.get_int("axis", 0)
    backwards = op.Gather(x, np.arange(x.fixed(axis))[::-1].copy(), axis=axis)
    return [x.fixed(axis) - 1 - copy(node, backwards)]


@before(11, "Clip")
def clip_bounds(node: ir.Node) -> StandIns:
    y, low, high = operand(node), _given(node, 1), _given(node, 2)
    if all(bound is None or constant(bound) is not None for bound in (low, high)):
        _to_attributes(node, "min", "max")
        return None
    y = y if low is None else op.Max(y, low)
    return [y if high is None else op.Min(y, high)]


@before(11, "Pad")
def pad_amounts(node: ir.Node) -> None:
    _to_attributes(node, "pads", "value")


@before(11)
def axes_from_the_start(node: ir.Node) -> None:
    settings = attributes(node)
    if settings.keys() & {"axis", "axes"}:
        rank = len((node.outputs[0] if node.op_type == "Unsqueeze" else operand(node)).shape or ())
        for name in settings.keys() & {"axis", "axes"}:
            axes = np.array(settings[name])
            _set(node, **{name: np.where(axes < 0, axes + rank, axes).tolist()})


@before(11, "Gather")
def indices_from_the_start(node: ir.Node) -> None:
    if (indices := constant(node.inputs[1])) is not None and (indices < 0).any():
        size = operand(node).fixed(node.attributes.get_int("axis", 0))
        node.replace_input_with(1, current().constant(indices % size))


@before(11, "Resize")
def resize_by_repetition_or_matrices(node: ir.Node) -> StandIns:
    """The old operators agree with the new one only in repeating pixels."""
    x, y, scales = operand(node), node.outputs[0], constant(node.inputs[2])
    settings = attributes(node)
    repeats = list(map(settings.get, ("mode", "coordinate_transformation_mode", "nearest_mode")))
    is_whole = scales is not None and scales.size and not (scales % 1).any()
    if repeats == ["nearest", "asymmetric", "floor"] and is_whole:
        kind = "Resize" if current().opset == 10 else "Upsample"
        return op.several(1, kind, x, scales, mode="nearest")
    assert isinstance(y, Tensor)
    if x.rank != 4 or None in x.sizes[2:] + y.sizes[2:]:
        raise ConversionError("its Resize needs fixed sizes")
    factors = scales[2:] if scales is not None and scales.size else [None, None]
    rows, columns = (
        _resampling(x.fixed(axis), y.fixed(axis), factor, settings)
        for axis, factor in zip((2, 3), factors, strict=True)
    )
    dtype = (x.dtype or ir.DataType.FLOAT).numpy()
    wide = op.Transpose(op.MatMul(x, columns.astype(dtype)), perm=[0, 1, 3, 2])
    return [op.Transpose(op.MatMul(wide, rows.astype(dtype)), perm=[0, 1, 3, 2])]


def _resampling(size: int, wanted: int, factor: float | None, settings: dict[str, Any]) -> Array:
    """Resizing is linear, so what it does to the identity is its matrix."""
    from ortops.session import InferenceSession, internal_options

    current().reserve(size, max(size, wanted))
    model = new_model("resize", [x := new_input("x", [1, 1, size, size])], 13)
    with building(model.graph):
        amounts = [None, [1, 1, size, wanted]] if factor is None else [[1.0, 1.0, 1.0, factor]]
        model.graph.outputs.append(op.Resize(x, None, *amounts, **settings))
    session = InferenceSession(ir.to_proto(model), internal_options(threads=1))
    return np.asarray(session.run(None, {"x": np.eye(size, dtype=np.float32)[None, None]})[0][0, 0])


@before(11, "Range")
def range_by_nonzero(node: ir.Node) -> StandIns:
    start, limit, step = (operand(node, position) for position in range(3))
    span = op.Cast(limit - start, to=ir.DataType.FLOAT) / op.Cast(step, to=ir.DataType.FLOAT)
    count = op.Reshape(op.Cast(op.Ceil(span), to=ir.DataType.INT64), [1])
    places = op.Reshape(op.NonZero(op.Expand(1.0, count)), [-1])
    return [op.Cast(places, to=start.dtype) * step + start]


@before(11, "ScatterElements")
def scatter(node: ir.Node) -> None:
    node.op_type = "Scatter"


@before(11, "Equal")
def equality_of_floats(node: ir.Node) -> StandIns:
    a, b = operand(node), operand(node, 1)
    return [~((a < b) | (a > b))] if _is_float(a) else None


@before(11, "Gemm")
def gemm_with_a_bias(node: ir.Node) -> None:
    if _given(node, 2) is None:
        node.resize_inputs(3)
        dtype = (operand(node).dtype or ir.DataType.FLOAT).numpy()
        node.replace_input_with(2, current().constant(np.zeros(1, dtype)))


@before(11, "DepthToSpace")
def depth_first(node: ir.Node) -> StandIns:
    x, block = operand(node), node.attributes.get_int("blocksize", 1)
    if (mode := node.attributes.pop("mode", None)) is None or mode.value == "DCR":
        return None
    order = np.arange(x.fixed(1)).reshape(-1, block**2).T.ravel()
    return [op.DepthToSpace(op.Gather(x, order, axis=1), blocksize=block)]


@before(10, "Slice")
def slice_bounds(node: ir.Node) -> StandIns:
    x, steps = operand(node), constant(_given(node, 4))
    _to_attributes(node, "starts", "ends", "axes", "steps")
    node.attributes.pop("steps", None)
    axes_from_the_start(node)
    if steps is None or (steps == 1).all():
        return None
    starts, ends = (node.attributes.get_ints(name, ()) for name in ("starts", "ends"))
    axes = node.attributes.get_ints("axes", range(len(steps)))
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        x = op.Gather(x, np.arange(x.fixed(axis))[slice(*bounds)], axis=axis)
    return [x]


@before(10, "Mod")
def remainder_by_division(node: ir.Node) -> StandIns:
    if _is_float(a := operand(node)) or node.attributes.get_int("fmod"):
        return None
    b = operand(node, 1)
    rest = a - op.Div(a, b) * b  # Div truncates, and Mod has the sign of its divisor
    return [op.Where(rest * b < 0, rest + b, rest)]


@before(10, "TopK")
def top_count(node: ir.Node) -> None:
    _to_attributes(node, "k")


@before(10, "MaxPool AveragePool")
def ceiling_by_padding(node: ir.Node) -> None:
    mode = node.attributes.pop("ceil_mode", None)
    if mode is not None and mode.value and (window := Window.read(node)):
        if node.attributes.get_int("count_include_pad"):
            raise ConversionError("its AveragePool rounds up and counts its padding")
        x = operand(node)
        after = [
            end + -(x.fixed(2 + axis) + window.spare(axis)) % window.strides[axis]
            for axis, end in enumerate(window.after)
        ]
        _set(node, pads=[*window.before, *after])
