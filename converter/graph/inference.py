"""Ask ONNX for the types and shapes that one node produces."""

from functools import lru_cache
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from ortops.converter.graph.formulas import Formula
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

# Shapes, axes, pads and scales are short; inference never reads the values of anything longer.
_LONGEST_READ = 32
_WEIGHTED = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "PRelu"}  # nor any weight


class _Described(NamedTuple):
    dtype: ir.DataType
    shape: tuple[int | str | None, ...] | None
    data: bytes | None = None


def infer_outputs(node: ir.Node, opset: int) -> None:
    """Set the type and shape of the node's outputs from those of its inputs."""
    reads = node.op_type not in _WEIGHTED
    inputs = tuple([None if x is None else _describe(x, reads) for x in node.inputs])
    attributes = tuple([_serialized(item) for item in node.attributes.values()])
    try:
        outputs = _infer(node.op_type, opset, inputs, attributes, len(node.outputs))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        shapes = ", ".join(str(value.shape) for value in node.inputs if value is not None)
        reason = " ".join(str(error).split())
        raise ConversionError(f"{node.op_type} cannot take {shapes}: {reason}") from error
    for value, (dtype, shape, _) in zip(node.outputs, outputs, strict=True):
        value.type, value.shape = ir.TensorType(dtype), None if shape is None else ir.Shape(shape)
    _name_sides(node)


def _name_sides(node: ir.Node) -> None:
    """ONNX gives up on a symbolic size that an operator changes. Follow it by its formula."""
    x = node.inputs[0] if node.inputs else None
    for y in node.outputs:
        if x is None or x.shape is None or y.shape is None or not y.shape.has_unknown_dim():
            continue
        sizes = list(named_sizes(y.shape))
        for axis, size in enumerate(named_sizes(x.shape)[: len(sizes)]):
            formula = Formula.parse(size) if isinstance(size, str) else None
            if formula and sizes[axis] is None and (side := _side(node, axis, formula)):
                sizes[axis] = str(side)
        y.shape = ir.Shape(sizes)


def _side(node: ir.Node, axis: int, size: Formula) -> Formula | None:
    if axis > 1 and (window := Window.read(node)):
        spare, stride = window.spare(axis - 2), window.strides[axis - 2]
        if node.op_type != "ConvTranspose":
            return (size + (spare + stride)) // stride
        plain = not {"output_padding", "output_shape"} & node.attributes.keys()
        return grown + (-spare - stride) if plain and (grown := size * stride) else None
    if axis > 1 and node.op_type in ("DepthToSpace", "SpaceToDepth"):
        block = node.attributes.get_int("blocksize", 1)
        return size * block if node.op_type == "DepthToSpace" else size // block
    scales = node.inputs[2] if node.op_type == "Resize" and "axes" not in node.attributes else None
    if scales is not None and scales.const_value is not None and scales.const_value.size:
        scale = float(scales.const_value.numpy()[axis])
        return size * int(scale) if scale.is_integer() else None
    return None


def _serialized(attribute: ir.Attr) -> bytes:
    if attribute.type is ir.AttributeType.INTS:
        return _serialized_ints(attribute.name, tuple(attribute.value))
    return ir.serde.serialize_attribute(attribute).SerializeToString()


@lru_cache(1024)  # strides and pads
def _serialized_ints(name: str, values: tuple[int, ...]) -> bytes:
    return ir.serde.serialize_attribute(ir.AttrInt64s(name, values)).SerializeToString()


def _describe(value: ir.Value, reads: bool) -> _Described:
    assert value.dtype is not None
    tensor = value.const_value if reads else None
    data = tensor.tobytes() if tensor is not None and tensor.size <= _LONGEST_READ else None
    return _Described(value.dtype, _sizes(value.shape), data)


def named_sizes(shape: ir.Shape) -> tuple[int | str | None, ...]:
    """Return each size as its number, or else its symbol, or else None."""
    return tuple(size if isinstance(size, int) else size.value for size in shape)


def _sizes(shape: ir.Shape | None) -> tuple[int | str | None, ...] | None:
    return None if shape is None else named_sizes(shape)


@lru_cache(4096)  # nets repeat themselves
def _infer(
    op_type: str,
    opset: int,
    inputs: tuple[_Described | None, ...],
    attributes: tuple[bytes, ...],
    count: int,
) -> list[_Described]:
    names = ["" if item is None else f"x{index}" for index, item in enumerate(inputs)]
    node = onnx.helper.make_node(op_type, names, [f"y{index}" for index in range(count)])
    node.attribute.extend(map(onnx.AttributeProto.FromString, attributes))
    given: dict[str, Any] = {name: item for name, item in zip(names, inputs, strict=True) if item}
    inferred = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(op_type, opset),
        node,
        {name: onnx.helper.make_tensor_type_proto(x.dtype, x.shape) for name, x in given.items()},
        {
            name: onnx.TensorProto(data_type=x.dtype, dims=x.shape, raw_data=x.data)
            for name, x in given.items()
            if x.data is not None
        },
        opset_imports=[onnx.helper.make_opsetid("", opset)],
    )
    return [
        _Described(
            ir.DataType(inferred[name].tensor_type.elem_type),
            _sizes(ir.serde.deserialize_type_proto_for_shape(inferred[name])),
        )
        for name in node.output
    ]
