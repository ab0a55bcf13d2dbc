"""Describe a model layer by layer: shapes, parameters, arithmetic, and what is unsupported."""

from dataclasses import dataclass
from typing import Any, Unpack

import onnx

from ortops.converter import Conversion, LayerReport, Options, lower, read, reopen
from ortops.core.files import Source
from ortops.core.metadata import Metadata
from ortops.core.options import Keywords


@dataclass
class Overview:
    format: str | None
    inputs: dict[str, Any]  # shapes; None where an unsupported layer hides one
    outputs: dict[str, Any]
    layers: list[LayerReport]
    problems: list[str]
    warnings: list[str]
    dialects: dict[str, str]  # each with the reason for its choice
    metadata: Metadata | None
    parameters: int
    flops: int


def inspect_legacy(
    definition: Source, weights: Source | None = None, **options: Unpack[Keywords]
) -> Overview:
    """Describe a Caffe or Darknet model. Weights, if given, are checked against it."""
    return _overview(lower(read(definition, weights), Options.of(**options), report=True))


def inspect_converted(proto: onnx.ModelProto) -> Overview:
    """Describe an ONNX model, with its nodes grouped by the layers that they came from."""
    return _overview(reopen(proto), Metadata.of(proto))


def _overview(conversion: Conversion, metadata: Metadata | None = None) -> Overview:
    return Overview(
        "onnx" if metadata else conversion.framework,
        conversion.input_shapes,
        conversion.output_shapes,
        conversion.layers,
        conversion.problems,
        conversion.warnings,
        conversion.dialects,
        metadata,
        sum(layer.parameters or 0 for layer in conversion.layers),
        sum(layer.flops or 0 for layer in conversion.layers),
    )
