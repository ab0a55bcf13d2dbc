"""pjreddie/darknet, the original, where it differs from AlexeyAB's.

Some sections and keys are its alone. Since June 2017 it writes version 0.2.0 into a weights file,
which AlexeyAB's never has.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.convolution import deconvolve
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported, at_least
from ortops.converter.frontends.common.registry import LayerEvidence, darknet_layer
from ortops.converter.frontends.darknet.cfg import number
from ortops.converter.frontends.darknet.definition import DarknetDefinition
from ortops.converter.frontends.darknet.filters import (
    Filters,
    kernel_shape,
    normalized,
    read_statistics,
)
from ortops.converter.frontends.darknet.layers import heads, learned, recurrent, spatial
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.tree import Tree
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, nchw, pad, reduce, reshape, split, transpose
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

pjreddie = darknet_layer.dialect("pjreddie", whole_net=True, pictures={"resize": "letterbox"})


def _has(*keys: str) -> LayerEvidence:
    return lambda clues: next((f"the key {key}" for key in keys if clues.record.has(key)), None)


def _its_weights(clues: Clues, *older: tuple[int, ...]) -> str | None:
    """`older` has versions from which AlexeyAB's fork had moved on before it got the section."""
    assert isinstance(clues.definition, DarknetDefinition)
    if clues.base_is_named or (version := clues.definition.weights_version) not in [
        (0, 2, 0),
        *older,
    ]:
        return None
    return f"weights of version {'.'.join(map(str, version))}"


@pjreddie(
    "convolutional",
    ignore="dot",
    when=lambda clues: _its_weights(clues) if number(clues.record, "xnor", 0) else None,
)
def convolutional(
    layer: LayerContext,
    x: Tensor,
    *,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    groups: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
    flipped: bool = False,
    binary: bool = False,
    xnor: bool = False,
) -> Tensor:
    """With xnor, its padding counts as 0."""
    shape = kernel_shape((x := as_map(x)).fixed(1), filters, size, groups)
    weights = Filters.read(layer, shape, batch_normalize, flipped)
    weights = weights.binarized() if binary or xnor else weights
    window = learned.window_of(size, [stride] * 2, pad, padding)
    return ACTIVATIONS[activation](weights(learned.signs(x) if xnor else x, window))


@pjreddie("deconvolutional", "deconv")
def deconvolutional(
    layer: LayerContext,
    x: Tensor,
    *,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
) -> Tensor:
    x, bias = as_map(x), layer.weights(filters)
    statistics = read_statistics(layer, filters) if batch_normalize else []
    kernel = layer.weights(x.fixed(1), filters, size, size)
    window = Window.square(size, stride, size // 2 if pad else padding)
    y = deconvolve(x, kernel, None if statistics else bias, window)
    return ACTIVATIONS[activation](normalized(y, bias, statistics) if statistics else y)


@pjreddie("logistic")
def logistic(x: Tensor) -> Tensor:
    return op.Sigmoid(x)


@pjreddie("l2norm")
def l2norm(x: Tensor) -> Tensor:
    return x / op.Sqrt(reduce("Sum", x * x, [1]))


@pjreddie("iseg")
def instance_segmentation(x: Tensor, *, classes: Count = 20, ids: Count = 32) -> Tensor:
    if x.fixed(1) != classes + ids:
        raise ConversionError(f"it needs {classes + ids} channels, not {x.shape}")
    scores, embeddings = split(x, [classes, ids], 1)
    return concat([op.Sigmoid(scores), embeddings], 1)


@pjreddie("reorg", when=_has("flatten", "extra"))
def reorg(
    x: Tensor,
    *,
    stride: Count = 1,
    reverse: bool = False,
    flatten: bool = False,
    extra: Amount = 0,
) -> Tensor:
    batch, channels, height, width = nchw(x := as_map(x))
    if flatten and (extra or stride != 1):
        raise ConversionError("flatten=1 is supported at stride 1, without extra")
    if flatten and reverse:
        return transpose(reshape(x, [batch, height, width, channels]), 0, 3, 1, 2)
    if flatten:  # the buffer is put in pixel order, and keeps its shape
        return reshape(transpose(x, 0, 2, 3, 1), x.dims)
    if extra:
        return pad(reshape(x, [batch, channels * height * width]), [0], [extra])
    return spatial.reorg(x, stride=stride, reverse=reverse)


def _its_region(clues: Clues) -> str | None:
    if (coords := number(clues.record, "coords", 4)) > 4:
        return f"coords={coords}"
    is_plain = not (number(clues.record, "softmax", 0) or clues.record.has("tree"))
    return _its_weights(clues) if is_plain else None


@pjreddie("region", role="head", ignore=f"{heads.TRAINING} sqrt classfix", when=_its_region)
def region(
    layer: LayerContext,
    x: Tensor,
    *,
    classes: Count = 20,
    num: Count = 1,
    coords: Annotated[int, at_least(4)] = 4,
    anchors: Sequence[float] = (),
    softmax: bool = False,
    tree: str | None = None,
    background: Unsupported = False,
) -> Tensor:
    """Without a softmax its classes take a logistic. Coordinates past the box are a mask."""
    sizes = heads.listed_anchors(anchors, num)
    classify: Callable[[Tensor], Tensor] = op.Softmax if softmax else op.Sigmoid
    if tree:
        classify = Tree.read(tree, layer, classes).probabilities
    if coords == 4:
        return yolo.decode(x, sizes, x.dims[2:], classes, classify)
    table = yolo.by_anchor(x, num, coords + 1, classes)
    box, mask, objectness, scores = split(table, [4, coords - 4, 1, classes], 3)
    coordinates = [*heads.boxes_of(x, box, sizes, x.dims[2:]), op.Sigmoid(mask)]
    return heads.wide_rows(layer, coordinates, op.Sigmoid(objectness), classify(scores))


def _its_rnn(clues: Clues) -> str | None:
    if not (clues.record.has("hidden") or clues.base_is_named):
        return "no key hidden"
    return _its_weights(clues)


@pjreddie("rnn", ignore="hidden logistic", when=_its_rnn)
def rnn(
    layer: LayerContext,
    x: Tensor,
    *,
    output: Count = 1,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
    shortcut: bool = False,
) -> Tensor:
    return recurrent.rnn(
        layer,
        x,
        output=output,
        hidden=output,
        activation=activation,
        batch_normalize=batch_normalize,
        shortcut=shortcut,
    )


@pjreddie("gru", when=lambda clues: _has("tanh")(clues) or _its_weights(clues))
def gru(
    layer: LayerContext,
    x: Tensor,
    *,
    output: Count = 1,
    batch_normalize: bool = False,
    tanh: bool = False,
) -> Tensor:
    x, inputs = learned.flat_input(layer, x)
    terms = recurrent.dense_gates(layer, "wz wr wh uz ur uh", inputs, output, batch_normalize)
    return recurrent.gru_step(layer, x, terms, op.Tanh if tanh else op.Sigmoid)


@pjreddie("lstm", when=lambda clues: _its_weights(clues, (0, 1, 0)))
def lstm(
    layer: LayerContext, x: Tensor, *, output: Count = 1, batch_normalize: bool = False
) -> Tensor:
    x, inputs = learned.flat_input(layer, x)
    terms = recurrent.dense_gates(layer, "wi wf wo wg ui uf uo ug", inputs, output, batch_normalize)
    return recurrent.lstm_step(layer, x, terms)


@pjreddie("crnn", when=_has("output_filters", "hidden_filters"))
def crnn(
    layer: LayerContext,
    x: Tensor,
    *,
    output_filters: Count = 1,
    hidden_filters: Count = 1,
    activation: Activation = "logistic",
    batch_normalize: bool = False,
    shortcut: bool = False,
) -> Tensor:
    """Its parser swaps the height and the width, without moving a value."""
    batch, channels, height, width = nchw(x := as_map(x))
    fields = recurrent.CrnnFields(
        output=output_filters,
        hidden=hidden_filters,
        pad=True,
        activation=activation,
        batch_normalize=batch_normalize,
        shortcut=shortcut,
    )
    return recurrent.crnn(layer, reshape(x, [batch, channels, width, height]), fields=fields)
