"""The way of a model: read, lower, simplify, apply the options, finish for the target."""

import logging
import typing
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TypeAlias

import onnx
import onnx_ir as ir

from ortops.converter import targets
from ortops.converter.frontends import caffe, darknet
from ortops.converter.frontends.common.files import File, Source, open_pair
from ortops.converter.frontends.common.inputs import InputShapes
from ortops.converter.frontends.common.lowering import DEFAULT_OPSET, Lowering
from ortops.converter.frontends.common.net import Net
from ortops.converter.frontends.common.weights import Blobs
from ortops.converter.passes.cpu import tune_for_cpu
from ortops.converter.passes.deploy.describe import describe
from ortops.converter.passes.deploy.labels import Labels, read_labels
from ortops.converter.passes.deploy.nms import Nms, add_nms
from ortops.converter.passes.deploy.preprocess import Preprocess, add_preprocess
from ortops.converter.passes.precision import (
    Calibration,
    Precision,
    check_calibration,
    lower_precision,
    pack_weights,
)
from ortops.converter.passes.simplify import simplify
from ortops.converter.targets import Target
from ortops.core.metadata import Metadata
from ortops.errors import ConversionError, ConversionWarning, printable

Tune: TypeAlias = Literal[None, "cpu"]

log = logging.getLogger("ortops")
_MOST_WARNINGS = 50


def convert(
    definition: Source,
    weights: Source | None = None,
    *,
    input_shapes: InputShapes | None = None,
    outputs: str | Sequence[str] | None = None,
    blobs: Blobs | None = None,
    target: Target = "onnxruntime",
    tune: Tune = None,
    precision: Precision = "float32",
    calibration: Calibration | None = None,
    nms: bool | Nms = False,
    preprocess: bool | Preprocess | Mapping[str, Any] | None = None,
    labels: Labels | None = None,
    opset: int = DEFAULT_OPSET,
) -> onnx.ModelProto:
    """Convert a Caffe or Darknet model. A `str` is a path, and `bytes` are a file's content.

    input_shapes: sizes or symbols by input name, or one shape for the first input.
    outputs: cut the graph at these tensors, or else layers.
    blobs: weights by layer name, to add to the file's or replace them.
    target: "standard" inlines the ai.ortops nodes, for runtimes that do not.
    tune: "cpu" adds the rewrites that pay on ONNX Runtime's CPU provider.
    precision: "float16", or "int8" with a folder or list of pictures or arrays as `calibration`.
        The metadata key "ortops.drift" then tells how far each output moved.
    nms: replace a Darknet net's heads by a table of detections.
    preprocess: take a uint8 picture of any size as the input.
    labels: class names, or a file of them, to store in the metadata.

    Raises ConversionError with every cause that it can list.
    """
    _check_choice("target", target, Target)
    _check_choice("tune", tune, Tune)
    _check_choice("precision", precision, Precision)
    check_calibration(precision, calibration)
    targets.check_opset(opset)
    nms = nms if isinstance(nms, Nms) or not nms else Nms()
    if not isinstance(preprocess, Preprocess):
        given = preprocess if isinstance(preprocess, Mapping) else {"in_graph": bool(preprocess)}
        preprocess = Preprocess.of(given)
    outputs = [outputs] if isinstance(outputs, str) else outputs

    log.info("Reading the model")
    net = read(definition, weights)
    files = [file for file in (net.file, net.weights_file) if file]
    with ThreadPoolExecutor(1) as hasher:
        digests = hasher.map(File.digest, files)
        model, metadata = lower(net, input_shapes, outputs, blobs, opset)
    del net  # a Caffe net holds a copy of its weights
    metadata.sources = {file.role: digest for file, digest in zip(files, digests, strict=True)}
    metadata.options = {"target": target, "tune": tune, "precision": precision, "opset": opset}
    metadata.options |= {"nms": vars(nms) if nms else False, "outputs": outputs and list(outputs)}
    metadata.options |= {"blobs": sorted(blobs or ())}
    metadata.labels = None if labels is None else read_labels(labels, metadata)
    metadata.preprocess = preprocess.over(metadata.preprocess)
    if preprocess.in_graph:
        add_preprocess(model, metadata)
    if nms:
        add_nms(model, nms, metadata)
    log.info("Simplifying the graph")
    simplify(model)
    lower_precision(model, precision, calibration, metadata, for_cpu=bool(tune))
    if tune:
        log.info("Tuning for the CPU")
        tune_for_cpu(model)
    if precision != "float32":
        pack_weights(model)
    return finish(model, metadata, target)


def read(definition: Source, weights: Source | None = None) -> Net:
    """Read a definition, and its weights if given, in either order."""
    text, binary = open_pair(definition, weights)
    return caffe.read(text, binary) if text.framework == "caffe" else darknet.read(text, binary)


def lower(
    net: Net,
    input_shapes: InputShapes | None = None,
    outputs: Sequence[str] | None = None,
    blobs: Blobs | None = None,
    opset: int = DEFAULT_OPSET,
) -> tuple[ir.Model, Metadata]:
    """Build the plain graph of a net, layer by layer."""
    _warn(net.warnings)
    lowering = Lowering(net, net.weights(blobs), input_shapes, outputs, opset)
    try:
        lowering.run()
    finally:  # a misspelt key often explains a refusal
        _warn(lowering.warnings)
    lowering.release()
    return targets.new_model(lowering.graph), describe(lowering)


def finish(model: ir.Model, metadata: Metadata, target: Target = "onnxruntime") -> onnx.ModelProto:
    targets.finish(model, target)
    model.metadata_props.update(metadata.properties())
    return ir.to_proto(model)


def _warn(texts: Sequence[str]) -> None:
    for text in texts[:_MOST_WARNINGS]:
        warnings.warn(ConversionWarning(printable(text)), stacklevel=4)


def _check_choice(name: str, value: object, kind: Any) -> None:
    if value not in (choices := typing.get_args(kind)):
        raise ConversionError(f"{name} must be one of {choices}, not {value!r}")
