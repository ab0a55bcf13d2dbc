"""Recurrent sections. A call is one time step, and each state is an input and an output."""

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ortops.converter.frontends.blocks.activations import clip
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.darknet.filters import Dense, Filters, kernel_shape
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.layers.learned import flat_input, window_of
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, narrow, pad
from ortops.errors import ConversionError

Term: TypeAlias = Callable[[Tensor], Tensor]


def dense_term(
    layer: LayerContext, inputs: int, outputs: int, normalize: bool, activation: str = "linear"
) -> Term:
    dense = Dense.read(layer, inputs, outputs, normalize)
    return lambda x: ACTIVATIONS[activation](dense(x))


def dense_gates(
    layer: LayerContext, order: str, inputs: int, outputs: int, normalize: bool
) -> dict[str, Term]:
    """Read the terms named in `order`: "u" and a gate's letter takes the input, "w" the state."""
    widths = {"u": inputs, "w": outputs}
    return {name: dense_term(layer, widths[name[0]], outputs, normalize) for name in order.split()}


def elman_step(
    layer: LayerContext, x: Tensor, of_input: Term, of_state: Term, of_output: Term, shortcut: bool
) -> Tensor:
    state = layer.state("hidden", like=(fresh := of_input(x)))
    hidden = fresh + of_state(state) + state if shortcut else fresh + of_state(state)
    layer.keep(state, hidden)
    return of_output(hidden)


def gru_step(layer: LayerContext, x: Tensor, terms: Mapping[str, Term], squash: Term) -> Tensor:
    state = layer.state("hidden", like=(update := terms["uz"](x)))
    update = op.Sigmoid(update + terms["wz"](state))
    reset = op.Sigmoid(terms["ur"](x) + terms["wr"](state))
    hidden = update * state + (1 - update) * squash(terms["uh"](x) + terms["wh"](reset * state))
    layer.keep(state, hidden)
    return hidden


def lstm_step(
    layer: LayerContext,
    x: Tensor,
    terms: Mapping[str, Term],
    states: tuple[Tensor, Tensor] | None = None,
    squash: Term = op.Tanh,
    limit: int = 0,
) -> Tensor:
    """A gate sums those that it has of three terms: "u" of x, "w" of hidden and "v" of the cell."""
    fresh = {gate: terms[f"u{gate}"](x) for gate in "figo"}
    hidden, cell = states or (layer.state("hidden", fresh["f"]), layer.state("cell", fresh["f"]))

    def total(gate: str, cell: Tensor) -> Tensor:
        sources = {f"w{gate}": hidden, f"v{gate}": cell}
        others = (terms[name](source) for name, source in sources.items() if name in terms)
        return functools.reduce(operator.add, others, fresh[gate])

    retained = op.Sigmoid(total("f", cell)) * cell
    new_cell = retained + op.Sigmoid(total("i", cell)) * squash(total("g", cell))
    output = op.Sigmoid(total("o", new_cell)) * squash(new_cell)
    layer.keep(hidden, output)
    layer.keep(cell, clip(new_cell, -limit, limit) if limit else new_cell)
    return output


@darknet_layer("rnn")
def rnn(
    layer: LayerContext,
    x: Tensor,
    *,
    output: Count = 1,
    hidden: Count = 1,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
    logistic: int = 0,
    shortcut: bool = False,
) -> Tensor:
    x, inputs = flat_input(layer, x)
    of_state = {1: "logistic", 2: "loggy"}.get(logistic, activation)
    return elman_step(
        layer,
        x,
        dense_term(layer, inputs, hidden, batch_normalize, activation),
        dense_term(layer, hidden, hidden, batch_normalize, of_state),
        dense_term(layer, hidden, output, batch_normalize, activation),
        shortcut,
    )


@darknet_layer("gru")
def gru(
    layer: LayerContext, x: Tensor, *, output: Count = 1, batch_normalize: bool = False
) -> Tensor:
    x, inputs = flat_input(layer, x)
    terms = dense_gates(layer, "uz ur uh wz wr wh", inputs, output, batch_normalize)
    return gru_step(layer, x, terms, op.Sigmoid)


@darknet_layer("lstm")
def lstm(
    layer: LayerContext, x: Tensor, *, output: Count = 1, batch_normalize: bool = False
) -> Tensor:
    x, inputs = flat_input(layer, x)
    terms = dense_gates(layer, "wf wi wg wo uf ui ug uo", inputs, output, batch_normalize)
    return lstm_step(layer, x, terms)


@dataclass(frozen=True)
class Convolutions:
    """The settings of every convolution in a recurrent section."""

    output: Count = 1
    size: Count = 3
    stride: Count = 1
    dilation: Count = 1
    pad: bool = False
    padding: Amount = 0
    groups: Count = 1
    activation: Activation = "linear"
    batch_normalize: bool = False
    shortcut: bool = False
    xnor: Unsupported = False

    def term(self, layer: LayerContext, channels: int, filters: int) -> Term:
        window = window_of(self.size, [self.stride] * 2, self.pad, self.padding, self.dilation)
        if self.stride > 1 or window.spare(0) != -1:
            raise ConversionError("its state must keep its size: stride=1, an odd size and pad=1")
        shape = kernel_shape(channels, filters, self.size, self.groups)
        weights = Filters.read(layer, shape, self.batch_normalize)
        return lambda x: ACTIVATIONS[self.activation](weights(x, window))


@dataclass(frozen=True)
class CrnnFields(Convolutions):
    activation: Activation = "logistic"
    hidden: Count = 1


@darknet_layer("crnn")
def crnn(layer: LayerContext, x: Tensor, *, fields: CrnnFields) -> Tensor:
    x, hidden = as_map(x), fields.hidden
    return elman_step(
        layer,
        x,
        fields.term(layer, x.fixed(1), hidden),
        fields.term(layer, hidden, hidden),
        fields.term(layer, hidden, fields.output),
        fields.shortcut,
    )


@dataclass(frozen=True)
class ConvLstmFields(Convolutions):
    peephole: bool = False
    bottleneck: bool = False
    lstm_activation: Literal["tanh", "logistic", "leaky", "linear"] = "tanh"
    state_constrain: Amount = 32


@darknet_layer("conv_lstm", ignore="time_normalizer")
def conv_lstm(layer: LayerContext, x: Tensor, *, fields: ConvLstmFields) -> Tensor:
    """This follows Darknet's GPU code. Its CPU code has no bottleneck, and always takes tanh."""
    x, width, squash = as_map(x), fields.output, ACTIVATIONS[fields.lstm_activation]
    if fields.bottleneck and (x.fixed(1) != width or (fields.shortcut and width % 2)):
        raise ConversionError(
            "with bottleneck=1, output must equal its input's channels, and be even for a shortcut"
        )
    widths = dict.fromkeys(["vf", "vi", "vo"] if fields.peephole else [], width)
    widths |= {"w": 2 * width} if fields.bottleneck else {f"w{gate}": width for gate in "figo"}
    widths |= {f"u{gate}": x.fixed(1) for gate in "figo"}
    terms = {name: fields.term(layer, channels, width) for name, channels in widths.items()}
    if not fields.bottleneck:
        return lstm_step(layer, x, terms, None, squash, fields.state_constrain)
    states = layer.state("hidden", like=x), layer.state("cell", like=x)
    mixed = squash(terms["w"](concat([states[0], x], 1)))
    y = lstm_step(layer, mixed, terms, states, squash, fields.state_constrain)
    if fields.shortcut:  # over the first half of the channels
        return y + pad(narrow(mixed, 1, 0, width // 2), [0, 0, 0], [width // 2, 0, 0])
    return y
