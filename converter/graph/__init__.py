"""Write ONNX graphs like array code: `op.Relu(x * 2)` adds two nodes to the open graph."""

from ortops.converter.graph.builder import building
from ortops.converter.graph.tensor import Array, Dim, Operand, Tensor, current, op

__all__ = ["Array", "Dim", "Operand", "Tensor", "building", "current", "op"]
