"""ONNX's Loop and If, with Python functions for their bodies."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops.converter.graph.shapes import BOOL, INT64
from ortops.converter.graph.tensor import Dim, Tensor, current, op


def loop(
    count: Dim,
    state: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
    proceed: Callable[..., Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """Call `step(index, *state)` up to `count` times, while `proceed(*state)` holds after it.

    A step returns the next state, then any values to collect. The result is the last state, then
    each collected value stacked along a new first axis.
    """
    builder = current()

    def argument(dtype: ir.DataType | None, shape: ir.Shape | None) -> Tensor:
        assert dtype is not None
        name = builder.unique(f"{builder.scope}/state")
        return Tensor(name=name, type=ir.TensorType(dtype), shape=shape)

    index, going = argument(INT64, ir.Shape([])), argument(BOOL, ir.Shape([]))
    carried = [argument(value.dtype, value.shape) for value in state]
    body = ir.Graph([index, going, *carried], [], nodes=[], name=builder.unique("step"))
    with builder.inside(body):
        results = step(index, *carried)
        going = proceed(*results[: len(state)]) if proceed else going
        body.outputs.extend(op.Identity(value) for value in (going, *results))

    trips = op.Squeeze(count, [0]) if isinstance(count, Tensor) else count
    outputs = builder.node("Loop", [trips, np.array(True), *state], {"body": body}, len(results))
    for position, (output, result) in enumerate(zip(outputs, results, strict=True)):
        output.type = result.type
        if position < len(state):
            output.shape = state[position].shape
        else:
            output.shaped([None if proceed else count, *result.sizes])
    return outputs


def either(
    condition: Tensor, then: Callable[[], Tensor], otherwise: Callable[[], Tensor]
) -> Tensor:
    """Compute only one of two results. The caller says what shape they share."""
    builder, branches = current(), {}
    for name, compute in ("then_branch", then), ("else_branch", otherwise):
        branches[name] = body = ir.Graph([], [], nodes=[], name=builder.unique(name))
        with builder.inside(body):
            body.outputs.append(result := op.Identity(compute()))
    (output,) = builder.node("If", [condition], branches)
    output.type = result.type
    return output
