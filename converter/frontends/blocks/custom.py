"""Nodes whose kernels are Python: the ai.ortops domain, and users' NumPy layers."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortops import ops
from ortops.converter.graph import Dim, Operand, Tensor, current, op
from ortops.converter.graph.shapes import FLOAT, nchw
from ortops.errors import ConversionError


def python_node(
    op_type: str,
    inputs: Sequence[Operand],
    attributes: Mapping[str, Any],
    shapes: Sequence[Sequence[Dim | None]],
    domain: str = ops.DOMAIN,
) -> list[Tensor]:
    results = current().node(op_type, inputs, attributes, len(shapes), domain)
    guarded = []
    for result, dims in zip(results, shapes, strict=True):
        # A kernel that outgrows its declared shape kills the process, so a user's declares none.
        result.shaped(dims if domain == ops.DOMAIN else [None] * len(dims))
        result.type = ir.TensorType(FLOAT)
        # A kernel that fails returns nothing; this Reshape makes that an error in any session.
        guarded.append(op.Reshape(result, [dim or 0 for dim in dims]).shaped(dims))
    return guarded


def blocked_dims(x: Tensor, stride: int) -> list[Dim]:
    """Return the shape after blocks of stride x stride pixels have moved into the channels."""
    batch, channels, height, width = nchw(x)
    if any(size is not None and size % stride for size in x.sizes[2:]):
        raise ConversionError(f"the height and width of {x.shape} must be multiples of {stride}")
    return [batch, channels * stride**2, height // stride, width // stride]


def check_depth(x: Tensor, stride: int) -> None:
    if x.fixed(1) % stride**2:
        raise ConversionError(f"the channels of {x.shape} must be a multiple of {stride**2}")


def reorg(x: Tensor, stride: int, reverse: bool) -> Tensor:
    nchw(x)
    check_depth(x, stride)
    if reverse:
        return op.DepthToSpace(x, blocksize=stride, mode="DCR")
    return python_node("Reorg", [x], {"reorg_stride": stride}, [blocked_dims(x, stride)])[0]
