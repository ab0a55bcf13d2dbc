"""`Tensor` and `op`: array code that adds nodes to the open graph."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from ortops.converter.graph.formulas import Formula
from ortops.converter.graph.inference import infer_outputs
from ortops.errors import ConversionError

if TYPE_CHECKING:
    from ortops.converter.graph.builder import Builder

Array: TypeAlias = npt.NDArray[Any]


class Tensor(ir.Value):
    """A value in the graph, with arithmetic that adds nodes."""

    __array_ufunc__ = None  # makes `array * tensor` call __rmul__
    symbol: str | None = None  # on a Dim: the name of the size that it holds
    is_count = False  # an integer that cannot be negative
    follows_values = False  # its shape, or the size that it holds, may depend on an input's values

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """The shape, with None for what only a run can tell."""
        assert self.shape is not None
        return tuple([size if isinstance(size, int) else None for size in self.shape])

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The shape, fit for arithmetic whether or not it is known."""
        return current().dims(self)

    @property
    def rank(self) -> int:
        assert self.shape is not None
        return len(self.shape)

    def fixed(self, axis: int) -> int:
        """Return a size that must be known now, such as a channel count."""
        if (size := self.sizes[self.axis(axis)]) is None:
            raise ConversionError(
                f"axis {axis} of its input {self.shape} must have a fixed size; "
                "give a number in the input shape"
            )
        return size

    def axis(self, axis: int) -> int:
        """Check an axis that may count from the end, and count it from the start."""
        if not -self.rank <= axis < self.rank:
            raise ConversionError(f"axis {axis} is out of range for the shape {self.shape}")
        return axis % self.rank

    def shaped(self, dims: Iterable[Dim | None]) -> Tensor:
        """Record a shape that ONNX cannot infer. It must be certain: runtimes rely on it."""
        self.shape = ir.Shape([d.symbol if isinstance(d, Tensor) else d for d in dims])
        return self

    def __add__(self, other: Operand) -> Tensor:
        return self if _equals(other, 0) else _arithmetic("Add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return self if _equals(other, 0) else _arithmetic("Sub", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return self if _equals(other, 1) else _arithmetic("Mul", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return _real(self) if _equals(other, 1) else _arithmetic("Div", _real(self), other)

    def __floordiv__(self, other: Operand) -> Tensor:
        return _floor_divide(self, other)

    def __mod__(self, other: Operand) -> Tensor:
        return self - self // other * other

    def __pow__(self, other: Operand) -> Tensor:
        return _arithmetic("Pow", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return _arithmetic("Sub", other, self)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return _arithmetic("Div", other, _real(self))

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return _floor_divide(other, self)

    def __rmod__(self, other: Operand) -> Tensor:
        return other - other // self * self

    def __rpow__(self, other: Operand) -> Tensor:
        return _arithmetic("Pow", other, self)

    def __abs__(self) -> Tensor:
        return op.Abs(self)

    def __neg__(self) -> Tensor:
        return op.Neg(self)

    def __gt__(self, other: Operand) -> Tensor:
        return _arithmetic("Greater", self, other)

    def __lt__(self, other: Operand) -> Tensor:
        return _arithmetic("Greater", other, self)  # MNN's Less is wrong between negative floats

    def __ge__(self, other: Operand) -> Tensor:
        return _arithmetic("GreaterOrEqual", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return _arithmetic("LessOrEqual", self, other)

    def __eq__(self, other: Any) -> Any:
        return _arithmetic("Equal", self, other) if _plugin_compares(other) else self is other

    def __ne__(self, other: Any) -> Any:
        return ~_arithmetic("Equal", self, other) if _plugin_compares(other) else self is not other

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if _in_plugin() and self.dtype == ir.DataType.BOOL:
            raise ConversionError(
                "Python cannot decide on a tensor or a symbolic size, as `if`, `min` and `max` "
                "would; use op.Where, shapes.minimum or shapes.maximum"
            )
        return True

    def __and__(self, other: Operand) -> Tensor:
        return op.And(self, other)

    def __or__(self, other: Operand) -> Tensor:
        return op.Or(self, other)

    def __invert__(self) -> Tensor:
        return op.Not(self)

    __radd__ = __add__
    __rmul__ = __mul__


# A size: a number where it is known now, else an int64 tensor of shape [1] that computes it.
Dim: TypeAlias = int | Tensor
Operand: TypeAlias = ir.Value | Array | float | Sequence[float | Tensor]


_ON_FORMULAS: dict[str, Callable[[Formula, int], Formula | None]] = {
    "Add": Formula.__add__,
    "Sub": lambda formula, number: formula + -number,
    "Mul": Formula.__mul__,
}


def _in_plugin() -> bool:
    builder = open_builder.get(None)
    return builder is not None and builder.in_plugin


def _plugin_compares(other: object) -> bool:
    """A plugin's `==` is NumPy's. The graph's own code, which it calls, asks for the same value."""
    if not _in_plugin() or not isinstance(other, ir.Value | np.ndarray | numbers.Real):
        return False
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return not caller.startswith(("ortops.converter.", "onnx_ir."))


def _equals(operand: Operand, number: int) -> bool:
    return isinstance(operand, int | float) and operand == number


def _dtype(operand: Operand) -> np.dtype[Any]:
    if isinstance(operand, ir.Value):
        assert operand.dtype is not None
        return operand.dtype.numpy()
    return np.asarray(operand).dtype


def common_type(operands: Sequence[Operand]) -> np.dtype[Any]:
    """A float beats an integer, as in Python. Among floats, a tensor's width beats a constant's."""
    for kinds in ("f", "iu"):
        found = [x for x in operands if _dtype(x).kind in kinds]
        if tensors := [_dtype(x) for x in found if isinstance(x, ir.Value)]:
            return np.result_type(*tensors)
        if found and kinds == "f":
            return np.dtype(np.float32)
    return np.dtype(np.int64)


def converted(operand: Operand, dtype: np.dtype[Any]) -> Operand:
    if not isinstance(operand, ir.Value):
        return np.asarray(operand, dtype)
    to = int(ir.DataType.from_numpy(dtype))
    return operand if operand.dtype == to else op.Cast(operand, to=to)


def _real(x: Tensor) -> Tensor:
    return x if _dtype(x).kind == "f" else op.Cast(x, to=int(ir.DataType.FLOAT))


def _is_count(operand: Operand) -> bool:
    if isinstance(operand, ir.Value):
        return isinstance(operand, Tensor) and operand.is_count
    return _dtype(operand).kind in "iu" and bool(np.all(np.asarray(operand) >= 0))


def _arithmetic(op_type: str, *operands: Operand) -> Tensor:
    dtype = common_type(operands)
    result = op.several(1, op_type, *(converted(operand, dtype) for operand in operands))[0]
    if dtype.kind != "f":
        result.is_count = op_type in ("Add", "Mul", "Div") and all(map(_is_count, operands))
        _follow(result, _ON_FORMULAS.get(op_type), *operands)
    return result


def _floor_divide(dividend: Operand, divisor: Operand) -> Tensor:
    if common_type([dividend, divisor]).kind == "f":
        return op.Floor(_arithmetic("Div", dividend, divisor))
    if isinstance(dividend, Tensor) and _equals(divisor, 1):
        return dividend
    whole = dividend
    if not (_is_count(dividend) and _is_count(divisor)):  # Div rounds towards zero
        whole = dividend - _arithmetic("Mod", dividend, divisor)
    return _follow(_arithmetic("Div", whole, divisor), Formula.__floordiv__, dividend, divisor)


def _follow(result: Tensor, change: Any, size: Operand, number: Operand) -> Tensor:
    """Name the result of arithmetic between a named size and a number."""
    formula = Formula.parse(size.symbol) if isinstance(size, Tensor) else None
    if change and formula and isinstance(number, int) and (formula := change(formula, number)):
        result.symbol, result.is_count = str(formula), formula.at(1) >= 0
    return result


class _Operators:
    """`op.Conv(x, weights, strides=[2, 2])`: any ONNX operator; arrays become constants."""

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.several(1, op_type, *inputs, **attributes)[0]

    def several(
        self, count: int, op_type: str, *inputs: Operand | None, **attributes: Any
    ) -> tuple[Tensor, ...]:
        """Add an operator that has `count` outputs."""
        builder = current()
        outputs = builder.node(op_type, inputs, attributes, count)
        infer_outputs(builder.graph[-1], builder.opset)
        return outputs


op = _Operators()
open_builder: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    return open_builder.get()
