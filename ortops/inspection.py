"""Describe a model layer by layer: shapes, parameters, arithmetic, and what is unsupported."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir

from ortops.converter import pipeline
from ortops.converter.frontends.common.files import Source
from ortops.converter.frontends.common.inputs import InputShapes
from ortops.converter.frontends.common.lowering import Lowering
from ortops.converter.frontends.common.weights import Blobs, Weights
from ortops.converter.graph.inference import named_sizes
from ortops.converter.graph.rewriting import layer_of
from ortops.core.metadata import Metadata
from ortops.errors import ConversionError

Sizes = list[int | str | None] | None


@dataclass
class Row:
    name: str
    type: str
    shapes: list[Sizes]  # None where an unsupported layer hides the shape
    parameters: int | None
    flops: int | None
    problems: list[str] = field(default_factory=list)


@dataclass
class Overview:
    format: str
    inputs: dict[str, Sizes]
    outputs: dict[str, Sizes]
    layers: list[Row]
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    metadata: Metadata | None = None
    parameters: int = field(init=False)
    flops: int = field(init=False)

    def __post_init__(self) -> None:
        self.parameters = sum(row.parameters or 0 for row in self.layers)
        self.flops = sum(row.flops or 0 for row in self.layers)


def inspect_legacy(
    definition: Source,
    weights: Source | None = None,
    *,
    input_shapes: InputShapes | None = None,
    outputs: Sequence[str] | None = None,
    blobs: Blobs | None = None,
) -> Overview:
    """Describe a Caffe or Darknet model. Weights, if given, are checked against it."""
    net = pipeline.read(definition, weights)
    stored = net.weights(blobs) if weights else Weights()
    lowering = Lowering(net, stored.dry_run() or stored, input_shapes, outputs)
    mismatches = []
    try:
        if not lowering.run(keep_going=True).problems and lowering.weights is not stored:
            Lowering(net, stored, input_shapes, outputs).run()
    except ConversionError as error:  # the weights file as a whole
        mismatches = list(error.args)
    rows = []
    for record in lowering.records:
        layer = lowering.layers.get(record)
        rows.append(
            Row(
                record.name,
                record.type,
                [_sizes(lowering.tensors.get(blob)) for blob in record.outputs],
                sum(blob.size for blob in layer.blobs) if layer else None,
                _flops(layer.nodes) if layer else None,
                lowering.problems.get(record, []),
            )
        )
    return Overview(
        net.framework,
        {blob.name: list(shape) for blob, shape in lowering.shapes.items()},
        {name: _sizes(lowering.tensors.get(blob)) for name, blob in lowering.outputs.items()},
        rows,
        [problem for row in rows for problem in row.problems] or mismatches,
        net.warnings + lowering.warnings,
    )


def inspect_converted(proto: onnx.ModelProto) -> Overview:
    """Describe an ONNX model, with its nodes grouped by the layers that they came from."""
    model = ir.from_proto(proto)
    groups = defaultdict(list)
    for index, node in enumerate(model.graph):
        groups[layer_of(node) if "/" in (node.name or "") else node.name or str(index)].append(node)
    rows, counted = [], set[ir.Value]()
    for name, nodes in groups.items():
        stored = {v for node in nodes for v in node.inputs if v and v.const_value is not None}
        values = (value.const_value for value in stored - counted)
        parameters = sum(t.size for t in values if t is not None and t.dtype != ir.DataType.INT64)
        counted |= stored
        kinds = list(dict.fromkeys(node.op_type for node in nodes))
        kind = " ".join(kinds[:4]) + " ..." * (len(kinds) > 4)
        rows.append(
            Row(name, kind, [_sizes(v) for v in nodes[-1].outputs], parameters, _flops(nodes))
        )
    inputs, outputs = (
        {str(value.name): _sizes(value) for value in values if not value.is_initializer()}
        for values in (model.graph.inputs, model.graph.outputs)
    )
    return Overview("onnx", inputs, outputs, rows, metadata=Metadata.of(proto))


def _sizes(value: ir.Value | None) -> Sizes:
    return None if value is None or value.shape is None else list(named_sizes(value.shape))


def _flops(nodes: Iterable[ir.Node]) -> int | None:
    """Count two for each multiply-add of a convolution or a product, at a symbolic batch of one."""
    total = 0
    for node in nodes:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        x, weights, y = (_sizes(value) or [None] for value in (*node.inputs[:2], node.outputs[0]))
        batch, *rest = x if node.op_type == "ConvTranspose" else y
        factors = [*rest, *(weights[1:] if "Conv" in node.op_type else x[-1:])]
        known = [size for size in factors if isinstance(size, int)]
        if len(known) < len(factors):
            return None
        total += 2 * math.prod(known) * (batch if isinstance(batch, int) else 1)
    return total
