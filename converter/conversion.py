"""A model on its way through the pipeline, with all that is known about it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import onnx
import onnx_ir as ir

from ortops.converter.graph import Array
from ortops.converter.graph.builder import LAYER, layer_of
from ortops.converter.graph.inference import named_sizes
from ortops.core.files import File
from ortops.core.metadata import Decoding, Metadata

# Numbers, symbols, and None for what only a run can tell. None as a whole if even the rank is.
KnownShape: TypeAlias = list[int | str | None] | None


@dataclass
class LayerReport:
    name: str
    type: str
    shapes: list[KnownShape]
    parameters: int | None = None
    flops: int | None = None
    problems: list[str] = field(default_factory=list)


@dataclass
class Conversion:
    model: ir.Model
    decoding: Decoding = field(default_factory=Decoding)
    framework: str | None = None
    dialects: dict[str, str] = field(default_factory=dict)  # each with the reason for its choice
    layers: list[LayerReport] = field(default_factory=list)
    blobs: dict[str, list[Array]] = field(default_factory=dict)  # by layer, until passes begin
    missing_outputs: list[str] = field(default_factory=list)  # those that a problem hides
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    preprocess: dict[str, Any] = field(default_factory=dict)  # settings of `Preprocess`
    labels: list[str] | None = None
    files: list[File] = field(default_factory=list)  # all that was read
    drift: dict[str, Any] = field(default_factory=dict)
    speedup: float | None = None  # over float32, as timed here; so no file records it
    # What a stored file recorded, and what stages add to `Options.recorded`.
    sources: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def stored(cls, proto: onnx.ModelProto) -> Self:
        """Take up a file again. Its layers are the groups of nodes that came from them."""
        model, said = ir.from_proto(proto), Metadata.of(proto)
        groups = defaultdict(list)
        for index, node in enumerate(model.graph):
            # The first release told a node's layer by its name alone.
            named = (node.name or "").rpartition("/")[0] or node.name or str(index)
            node.metadata_props.setdefault(LAYER, named)
            groups[layer_of(node)].append(node)
        counted, preprocess = set[ir.Value](), dict(said.preprocess)
        # That release also recorded raw pixels wherever nobody had said how a net was fed.
        guessed = [preprocess.get(key) for key in ("mean", "scale", "in_graph")] == [0, 1, False]
        if guessed and model.producer_version == "0.1.0":
            del preprocess["mean"], preprocess["scale"]
        return cls(
            model,
            said.decoding,
            said.framework,
            dict(said.dialects),
            [_report(name, nodes, counted) for name, nodes in groups.items()],
            preprocess=preprocess,
            labels=None if said.labels is None else list(said.labels),
            drift=dict(said.drift),
            sources=dict(said.sources),
            options=dict(said.options),
        )

    @property
    def input_shapes(self) -> dict[str, KnownShape]:
        inputs = (x for x in self.model.graph.inputs if not x.is_initializer())
        return {str(x.name): known_shape(x) for x in inputs}

    @property
    def output_shapes(self) -> dict[str, KnownShape]:
        known = {str(y.name): known_shape(y) for y in self.model.graph.outputs}
        return known | dict.fromkeys(self.missing_outputs)

    def metadata(self) -> Metadata:
        return Metadata(
            **vars(self.decoding),
            framework=self.framework,
            dialects=self.dialects,
            labels=self.labels,
            preprocess=self.preprocess,
            sources=self.sources | {file.role: file.digest() for file in self.files},
            options=self.options,
            drift=self.drift,
        )


def _report(name: str, nodes: list[ir.Node], counted: set[ir.Value]) -> LayerReport:
    stored = {v for node in nodes for v in node.inputs if v and v.const_value is not None} - counted
    counted |= stored
    values = (value.const_value for value in stored)
    parameters = sum(t.size for t in values if t is not None and t.dtype != ir.DataType.INT64)
    kinds = list(dict.fromkeys(node.op_type for node in nodes))
    kind = " ".join(kinds[:4]) + " ..." * (len(kinds) > 4)
    shapes = [known_shape(value) for value in nodes[-1].outputs]
    return LayerReport(name, kind, shapes, parameters, count_flops(nodes))


def known_shape(value: ir.Value | None) -> KnownShape:
    return None if value is None or value.shape is None else list(named_sizes(value.shape))


def count_flops(nodes: Iterable[ir.Node]) -> int | None:
    """Count two for each multiply-add of a convolution or a product, at a symbolic batch of one."""
    total = 0
    for node in nodes:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        x, weights, y = (known_shape(v) or [None] for v in (*node.inputs[:2], node.outputs[0]))
        batch, *rest = x if node.op_type == "ConvTranspose" else y
        factors = [*rest, *(weights[1:] if "Conv" in node.op_type else x[-1:])]
        known = [size for size in factors if isinstance(size, int)]
        if len(known) < len(factors):
            return None
        total += 2 * math.prod(known) * (batch if isinstance(batch, int) else 1)
    return total
