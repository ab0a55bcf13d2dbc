"""Recurrent layers. Time is the first axis, and the state starts at zero on every call."""

import functools
from collections.abc import Sequence

import numpy as np

from ortops.converter.frontends.caffe.layers.convolution import matrix_width
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Array, Tensor, current, op
from ortops.converter.graph.loops import loop
from ortops.converter.graph.shapes import (
    expand,
    flatten,
    reshape,
    split,
    unsqueeze,
)
from ortops.errors import ConversionError

recurrent_layer = functools.partial(
    caffe_layer, params="recurrent_param", ignore="weight_filler bias_filler debug_info"
)


def _lstm_step(cell: Tensor, gates: Tensor, continues: Tensor) -> tuple[Tensor, Tensor]:
    admit, retain, emit, fresh = split(gates, [cell.fixed(-1)] * 4, -1)
    cell = continues * op.Sigmoid(retain) * cell + op.Sigmoid(admit) * op.Tanh(fresh)
    return cell, op.Sigmoid(emit) * op.Tanh(cell)


def _at(sequence: Tensor, time: Tensor) -> Tensor:
    """Take one step. The Squeeze is explicit, since OpenCV 5 counts a loop with a list of one."""
    return op.Squeeze(op.Gather(sequence, op.Reshape(time, [1])), [0])


def lstm_loop(
    terms: Tensor, flags: Tensor, matrix: Array, state: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Return the last hidden and cell state, then the whole sequence."""

    def step(time: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        continues = _at(flags, time)
        gates = _at(terms, time) + op.MatMul(hidden * continues, matrix)
        cell, hidden = _lstm_step(cell, gates, continues)
        return [hidden, cell, hidden]

    return loop(terms.dims[0], state, step)


def _prepare(
    layer: LayerContext,
    bottoms: Sequence[Tensor],
    size: int,
    gates: int,
    states: int,
    exposed: bool,
) -> tuple[Tensor, Tensor, Array, list[Tensor]]:
    """Return each step's input term and flag, the hidden weights and the first state."""
    x, continues, *rest = bottoms
    static = rest[: len(rest) - states * exposed]
    if x.rank < 2 or len(static) > 1 or len(rest) < states * exposed:
        raise ConversionError("its bottoms are data, flags, a static input, and exposed states")
    steps, streams = x.dims[:2]

    def project(rows: Tensor, width: int | None) -> Tensor:
        if width is None:
            return expand(0.0, [*rows.dims[:-1], gates * size])
        return op.MatMul(rows, layer.weights(gates * size, width).T)

    terms = project(flatten(x, 2), matrix_width(layer, x, 2, gates * size))
    terms = terms + layer.weights(gates * size)
    for rows in map(flatten, static):
        terms = terms + project(rows, rows.fixed(1))
    given = [reshape(state, [streams, size]) for state in rest[len(static) :]]
    state = given or [expand(0.0, [streams, size])] * states
    return (
        terms,
        reshape(continues, [steps, streams, 1]),
        layer.weights(gates * size, size).T,
        state,
    )


@recurrent_layer("LSTM")
def lstm(
    layer: LayerContext,
    x: Tensor,
    flags: Tensor,
    *rest: Tensor,
    num_output: Count,
    expose_hidden: bool = False,
) -> list[Tensor]:
    terms, flags, matrix, state = _prepare(
        layer, [x, flags, *rest], num_output, 4, 2, expose_hidden
    )
    *state, sequence = lstm_loop(terms, flags, matrix, state)
    return [sequence, *(unsqueeze(last, 0) for last in state if expose_hidden)]


@recurrent_layer("RNN")
def rnn(
    layer: LayerContext,
    x: Tensor,
    flags: Tensor,
    *rest: Tensor,
    num_output: Count,
    expose_hidden: bool = False,
) -> list[Tensor]:
    terms, flags, matrix, state = _prepare(
        layer, [x, flags, *rest], num_output, 1, 1, expose_hidden
    )

    def step(time: Tensor, hidden: Tensor) -> list[Tensor]:
        carried = op.MatMul(hidden * _at(flags, time), matrix)
        return [op.Tanh(_at(terms, time) + carried)] * 2

    last, sequence = loop(x.dims[0], state, step)
    projected = op.MatMul(sequence, layer.weights(num_output, num_output).T)
    output = op.Tanh(projected + layer.weights(num_output))
    return [output, unsqueeze(last, 0)] if expose_hidden else [output]


@caffe_layer("LSTMUnit")
def lstm_unit(cell: Tensor, gates: Tensor, continues: Tensor) -> Sequence[Tensor]:
    return _lstm_step(cell, gates, reshape(continues, [*cell.dims[:2], 1]))


@caffe_layer("ContinuationIndicator")
def continuation(*_: Tensor, time_step: Count, batch_size: Count) -> Array:
    current().reserve(time_step, batch_size)
    return np.repeat(np.arange(time_step)[:, None] > 0, batch_size, axis=1).astype(np.float32)
