"""What the PyTorch trainers share. They read Darknet's cfg, but build their own layers from it."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ortops.converter import limits
from ortops.converter.frontends.blocks import yolo
from ortops.converter.frontends.blocks.convolution import convolve
from ortops.converter.frontends.blocks.pooling import max_pool
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import Dialect, NetEvidence, darknet_layer
from ortops.converter.frontends.darknet.cfg import word
from ortops.converter.frontends.darknet.definition import DarknetDefinition
from ortops.converter.frontends.darknet.filters import Filters, kernel_shape, normalized
from ortops.converter.frontends.darknet.layers import heads
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, as_map
from ortops.converter.frontends.darknet.weights import unsaved
from ortops.converter.graph import Array, Tensor, op
from ortops.converter.graph.shapes import check_joinable, concat, flatten, narrow, pad, unsqueeze
from ortops.converter.graph.windows import Window
from ortops.errors import ConversionError

# Darknet's keys for a head, which these trainers read past.
HEAD_IGNORES = f"{heads.TRAINING} num scale_x_y nms_kind beta_nms beta1"

Activate = Callable[[LayerContext, Tensor], Tensor]


def activations(names: str, **others: Callable[[Tensor], Tensor]) -> dict[str, Activate]:
    """Make a trainer's table from those of Darknet's that it has, and its own."""
    own = {name: ACTIVATIONS[name] for name in ["linear", *names.split()]} | others
    own["none"] = own["linear"]
    return {name: functools.partial(lambda f, _, x: f(x), f) for name, f in own.items()}


def first_with(
    definition: Definition, types: Sequence[str] = (), activation: str = ""
) -> str | None:
    """Find evidence: a section of one of these types, or with this activation."""
    for record in definition.layers:
        if record.type in types:
            return f"[{record.type}]"
        if activation and word(record, "activation") == activation:
            return f"activation={activation}"
    return None


def checkpoint_with(definition: Definition, module: str) -> str | None:
    """Find evidence: the name that a trainer gives its convolutions, as a pattern."""
    assert isinstance(definition, DarknetDefinition)
    found = (re.search(rf"\.({module})\.weight", key) for key in definition.checkpoint)
    return next((f"a checkpoint with a module named {m[1]}" for m in found if m), None)


def has_ultralytics_names(clues: Clues) -> str | None:
    return checkpoint_with(clues.definition, "Conv2d")


@dataclass(frozen=True)
class Block:
    """A convolution, its batch normalization and its activation."""

    filters: Count = 1
    size: Sequence[Count] = (1,)
    stride: Count | None = None
    stride_y: Count = 1
    stride_x: Count = 1
    pad: bool = False
    groups: Count = 1
    batch_normalize: bool = False
    activation: str = "linear"

    @property
    def strides(self) -> list[int]:
        return [self.stride] * 2 if self.stride else [self.stride_y, self.stride_x]


@dataclass(frozen=True)
class Trainer:
    activations: Mapping[str, Activate]
    epsilon: float = 1e-5
    margin: Callable[[int, bool], int] = lambda size, pad: (size - 1) // 2 * pad

    def dialect(
        self, name: str, evidence: NetEvidence | None, likely: bool = False, **pictures: Any
    ) -> Dialect:
        """Start a trainer's dialect, with the sections that all of them have."""
        fork = darknet_layer.dialect(
            name,
            evidence=evidence,
            likely=likely,
            whole_net=True,
            pictures={"align_corners": False} | pictures,
        )
        fork("convolutional")(self.convolutional)
        fork("maxpool")(maxpool)
        fork("shortcut", ignore="activation weights_normalization")(shortcut)
        return fork

    def convolutional(self, layer: LayerContext, x: Tensor, *, fields: Block) -> Tensor:
        if len(fields.size) > 1:
            return self.block(layer, fields, lambda: _mixed(layer, as_map(x), fields))
        shape = kernel_shape(
            (x := as_map(x)).fixed(1), fields.filters, fields.size[0], fields.groups
        )
        weights = Filters.read(layer, shape, fields.batch_normalize)
        return self._activated(layer, fields, weights(x, self.window(fields), self.epsilon))

    def window(self, fields: Block) -> Window:
        size = fields.size[0]
        return Window([size] * 2, fields.strides, [self.margin(size, fields.pad)] * 2)

    def block(
        self, layer: LayerContext, fields: Block, convolution: Callable[[], Tensor]
    ) -> Tensor:
        """Normalize and activate a kind of convolution that only a checkpoint holds."""
        norm = [unsaved(layer, fields.filters) for _ in range(4 * fields.batch_normalize)]
        y = normalized(convolution(), norm[0], norm[1:], self.epsilon) if norm else convolution()
        return self._activated(layer, fields, y)

    def _activated(self, layer: LayerContext, fields: Block, x: Tensor) -> Tensor:
        if fields.activation not in self.activations:
            raise ConversionError(
                f"this trainer has no activation {fields.activation[:40]!r} and applies none; "
                "write activation=linear if that is how the net was trained"
            )
        return self.activations[fields.activation](layer, x)


def convolved(
    layer: LayerContext, x: Tensor, filters: int, window: Window, bias: bool, groups: int = 1
) -> Tensor:
    """Apply a bare convolution from a checkpoint."""
    shift = unsaved(layer, filters) if bias else None
    kernel = unsaved(layer, filters, x.fixed(1) // groups, *window.kernel)
    return convolve(x, kernel, shift, window, groups)


def dense(layer: LayerContext, x: Tensor, width: int) -> Tensor:
    """Apply a dense layer with a bias from a checkpoint."""
    bias = unsaved(layer, width)
    return op.Gemm(x, unsaved(layer, width, x.fixed(1)), bias, transB=1)


def _mixed(layer: LayerContext, x: Tensor, fields: Block) -> Tensor:
    """MixConv: each size gets as many filters as gives it an equal share of the weights."""
    limits.check_parts(len(fields.size), "sizes")
    shares = 1 / np.square(np.array(fields.size, float))
    counts = np.round(fields.filters * shares / shares.sum()).astype(int).tolist()
    if sum(counts) != fields.filters or not all(counts):
        raise ConversionError(f"{fields.filters} filters do not divide among its sizes")
    windows = (Window([size] * 2, fields.strides, [size // 2] * 2) for size in fields.size)
    pairs = zip(counts, windows, strict=True)
    return concat([convolved(layer, x, *pair, not fields.batch_normalize) for pair in pairs], 1)


def pool_input(x: Tensor, size: int, stride: int) -> tuple[Tensor, Window]:
    """The pool that keeps the size in YOLOv3-tiny is padded with zeros, which can win."""
    x = pad(as_map(x), [0, 0], [1, 1]) if (size, stride) == (2, 1) else as_map(x)
    return x, Window.square(size, stride, (size - 1) // 2)


def maxpool(x: Tensor, *, size: Count | None = None, stride: Count = 1) -> Tensor:
    return max_pool(*pool_input(x, size or stride, stride))


def shortcut(
    layer: LayerContext, x: Tensor, first: Tensor, *others: Tensor, weights_type: str | None = None
) -> Tensor:
    """It takes no activation, and any weights_type means one weight for each source."""
    terms, channels = [x], x.fixed(1)
    for source in (first, *others):
        check_joinable([x, source], apart_from=1)
        shared = min(channels, source.fixed(1))
        terms.append(pad(narrow(source, 1, 0, shared), [0, 0, 0], [channels - shared, 0, 0]))
    if weights_type:
        factors = (1 + np.tanh(unsaved(layer, len(terms)) / 2)) / len(terms)  # 2 logistic / count
        terms = [term * float(factor) for term, factor in zip(terms, factors, strict=True)]
    return functools.reduce(operator.add, terms)


def excited(x: Tensor, squeeze: Callable[[Tensor], Tensor]) -> Tensor:
    """Squeeze and excitation: scale each channel by a function of all channels' means."""
    return x * unsqueeze(squeeze(flatten(op.GlobalAveragePool(x))), 2, 3)


def bottleneck(x: Tensor, reduction: int, take: Callable[[int, int], Array]) -> Tensor:
    """Two dense layers without bias, and a ReLU between them."""
    if (narrowed := (channels := x.fixed(1)) // reduction) < 1:
        raise ConversionError(f"{channels} channels cannot be reduced {reduction} times")
    hidden = op.Relu(op.Gemm(x, take(narrowed, channels), transB=1))
    return op.Gemm(hidden, take(channels, narrowed), transB=1)


@dataclass(frozen=True)
class Head:
    classes: Count
    anchors: Sequence[float]
    mask: Sequence[Amount] = ()
    new_coords: Unsupported = False

    @property
    def sizes(self) -> Array:
        return heads.listed_anchors(self.anchors, len(self.anchors) // 2, self.mask)

    def decode(self, layer: LayerContext, x: Tensor, **settings: Any) -> Tensor:
        return yolo.decode(x, self.sizes, heads.input_size(layer), self.classes, **settings)
