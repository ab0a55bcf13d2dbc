"""Make a symbolic graph fail at the sizes at which a fixed one would have been refused.

Broadcasting and a clamped Slice would give numbers there. Each condition that the formulas of the
sizes do not prove becomes a Reshape that changes nothing while it holds, and is invalid otherwise.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from ortops.converter.graph.formulas import Formula
from ortops.converter.graph.tensor import Dim, Tensor, current, op
from ortops.errors import ConversionError

Size: TypeAlias = Dim | Formula

CHECK = "ortops.check"  # marks, in a node's metadata, a Reshape that is there to fail
_SCOPE = "unsupported input size"  # runtimes quote the node's name


def size_of(x: Tensor, axis: int) -> Size:
    """Return a size for `require`. Unlike `x.dims`, this mostly adds no node."""
    assert x.shape is not None
    size = x.shape[axis]
    return size if isinstance(size, int) else current().formula(size.value) or x.dims[axis]


def require(size: Size, least: Size, problem: str) -> None:
    """Refuse `size < least`: now if both are known, or else when the model runs."""
    if isinstance(size, int) and isinstance(least, int):
        if size < least:
            raise ConversionError(problem)
    elif (checks := _open.get()) and current().graph is current().root:
        checks.add(size, least)


def require_equal(one: Size, other: Size, problem: str) -> None:
    if one != other:
        require(one, other, problem)
        require(other, one, problem)


def require_same_axis(x: Tensor, y: Tensor, axis: int, problem: str) -> None:
    """Require two tensors to agree on an axis, and give it one name, which proves later joins."""
    sizes = size_of(x, axis), size_of(y, axis)
    require_equal(*sizes, problem)
    source, target = (y, x) if y.is_graph_input() else (x, y)
    if _open.get() and all(isinstance(s, Formula) for s in sizes) and not target.is_graph_input():
        assert source.shape is not None and target.shape is not None
        target.shape = ir.Shape(
            [*target.shape[:axis], source.shape[axis], *target.shape[axis + 1 :]]
        )
        current().forget_dims()


def raises_below(size: Size, least: int) -> None:
    """Note that an operator fails by itself if `size < least`, which may spare a check."""
    if (checks := _open.get()) and isinstance(size, Formula):
        own = size.first_reaching(least)
        checks.enforced[size.symbol] = max(checks.enforced[size.symbol], own)


class SizeChecks:
    """The conditions of one graph. Those on the inputs' sizes alone are checked before all else."""

    def __init__(self) -> None:
        self.needed: defaultdict[str, int] = defaultdict(lambda: 1)  # each symbol's least size
        self.enforced: defaultdict[str, int] = defaultdict(lambda: 1)
        self.early: dict[tuple[Size, Size], None] = {}
        self.late: dict[tuple[Size, Size], None] = {}

    def add(self, *pair: Size) -> None:
        size, least = (
            (current().formula(s.symbol) or s) if isinstance(s, Tensor) else s for s in pair
        )
        tensors = [each for each in (size, least) if isinstance(each, Tensor)]
        if isinstance(size, Formula) and isinstance(least, int):
            self.needed[size.symbol] = max(self.needed[size.symbol], size.first_reaching(least))
        elif size != least and not any(tensor.follows_values for tensor in tensors):
            (self.early if all(map(_follows_inputs, tensors)) else self.late)[size, least] = None

    def after_layer(self, y: Tensor) -> Tensor:
        """Check, on a layer's output, the conditions that need its maps."""
        margins = [_dim(size) - _dim(least) for size, least in self.late]
        self.late.clear()
        return _gate(y, margins) if margins else y

    def finish(self) -> None:
        builder = current()
        builder.scope = _SCOPE
        margins = [
            _dim(Formula(symbol)) - least
            for symbol, least in self.needed.items()
            if least > 1 and least >= self.enforced[symbol]
        ]
        margins += [_dim(a) - _dim(b) for a, b in self.early if not self._is_proven(a, b)]
        inputs = [x for x in builder.root.inputs if isinstance(x, Tensor) and x.shape is not None]
        for x in inputs:  # a symbol that occurs twice is a promise that nothing else enforces
            for axis, dim in enumerate(x.shape or ()):
                if isinstance(dim, int) or builder.sources.get(str(dim.value)) == (x, axis):
                    continue
                # A recurrent layer's state has the size of a map within the net.
                own = Formula(str(dim.value)) if dim.value in builder.sources else None
                if promised := builder.formula(dim.value) or own:
                    gap = op.Gather(op.Shape(x), [axis]) - _dim(promised)
                    margins.append(-op.Abs(gap))
        for x in inputs if margins else ():
            uses = [use for use in x.uses() if use.node.op_type != "Shape"]
            checked = _gate(x, margins)
            for reader, position in uses:
                reader.replace_input_with(position, checked)
        if margins:
            builder.root.sort()

    def _is_proven(self, size: Size, least: Size) -> bool:
        if not (isinstance(size, Formula) and isinstance(least, Formula)):
            return False
        return size.covers(least, self.needed[size.symbol])


def _dim(size: Size) -> Dim:
    return current().computed(size) if isinstance(size, Formula) else size


def _follows_inputs(value: ir.Value | None) -> bool:
    """Whether the inputs' sizes are all that it takes to compute this."""
    if value is None or (node := value.producer()) is None:
        return value is None or value.const_value is not None
    if node.op_type == "Shape":
        return bool(node.inputs[0] and node.inputs[0].is_graph_input())
    return all(map(_follows_inputs, node.inputs))


def _gate(x: Tensor, margins: list[Dim]) -> Tensor:
    """Reshape's 0 keeps a size, and it takes one -1 at most. A negative margin gives it two."""
    extra = [0, 1] if x.rank < 2 else []
    wide = op.Unsqueeze(x, extra) if extra else x
    checked = op.Reshape(wide, op.Min(np.zeros(wide.rank, np.int64), *margins))
    checked.shape = wide.shape
    current().graph[-1].metadata_props[CHECK] = "sizes"
    return op.Squeeze(checked, extra) if extra else checked


_open: ContextVar[SizeChecks | None] = ContextVar("checks", default=None)


@contextmanager
def checking() -> Iterator[SizeChecks]:
    """Collect conditions for the open graph. One of fixed size has none to collect."""
    checks = SizeChecks()
    token = _open.set(checks if current().sources else None)
    try:
        yield checks
        checks.finish()
    finally:
        _open.reset(token)
