"""The stages, in order:  files -> read -> lower -> Conversion -> finish -> file."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Unpack

import onnx
import onnx_ir as ir

from ortops.converter import targets
from ortops.converter.conversion import Conversion
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.lowering import lower_layers
from ortops.converter.frontends.common.stand_ins import StandIns
from ortops.converter.frontends.common.weights import Weights
from ortops.converter.graph.rewriting import apply
from ortops.converter.passes.cpu.costs import Processor, assuming
from ortops.converter.passes.deploy.boxes import expose_boxes
from ortops.converter.passes.deploy.labels import add_labels
from ortops.converter.passes.deploy.layouts import arrange, write_metadata
from ortops.converter.passes.deploy.preprocess import add_preprocess
from ortops.converter.passes.opsets import WORKING, raise_opset
from ortops.converter.passes.precision import lower_precision
from ortops.converter.passes.simplify import SIMPLIFY
from ortops.core.files import File, Source, open_pair
from ortops.core.options import Keywords, Options
from ortops.errors import ConversionError, ConversionWarning, printable

log = logging.getLogger("ortops")
_MOST_WARNINGS = 50


def convert(
    definition: Source, weights: Source | None = None, **keywords: Unpack[Keywords]
) -> onnx.ModelProto:
    """Convert a Caffe or Darknet model. A `str` is a path, and `bytes` are a file's content.

    input_shapes: sizes or symbols by input name, or one shape for the first input.
    outputs: cut the graph at these tensors, or else layers.
    blobs: weights by layer name, to add to the file's or replace them.
    stand_in_weights: seeded weights for a definition that has none; the metadata says so.
    dialect: the fork that the model was trained in, where the files do not tell.
    target: "standard" inlines the ai.ortops nodes, for runtimes that do not.
    opset: the version of ONNX's operators.
    tune: "cpu" or "gpu" adds the rewrites that pay on ONNX Runtime's CPU or CUDA provider.
    precision: "float16", or "int8" with a folder or list of pictures or arrays as `calibration`.
        The metadata key "ortops.drift" then tells how far each output moved.
    nms: replace a Darknet net's heads by a table of detections, or set a detector's thresholds.
    layout: give a detector's "raw" maps, its "boxes" and scores, or what "deepstream" or
        "ultralytics" reads, without suppression.
    max_detections: give each picture this many rows of detections, with every size fixed.
    preprocess: take a uint8 picture of any size as the input.
    labels: class names, or a file of them, to store in the metadata.

    Raises ConversionError with every cause that it can list.
    """
    options = Options.of(**keywords)
    return finish(lower(read(definition, weights), options), options)


def read(definition: Source | File, weights: Source | File | None = None) -> Definition:
    """Read a definition, and its weights if given, in either order; or a .caffemodel alone."""
    log.info("Reading the model")
    text, binary = open_pair(definition, weights)
    if text.framework == "darknet":
        from ortops.converter.frontends import darknet

        return darknet.read(text, binary)
    from ortops.converter.frontends import caffe

    return caffe.read(text, binary)


def lower(definition: Definition, options: Options, *, report: bool = False) -> Conversion:
    """Build the plain graph, layer by layer.

    With `report`, problems and warnings are only listed, and weights need not be there.
    """
    targets.check_opset(options)
    options = replace(options, opset=max(options.opset, WORKING))
    if options.stand_in_weights and definition.weights_file:
        raise ConversionError("stand_in_weights is for a definition alone; leave out the weights")
    weighted = definition.weights_file or not report
    with ThreadPoolExecutor(1) as hasher:
        hasher.map(File.digest, [] if report else definition.files)
        weights = definition.weights(options) if weighted else Weights()
        if options.stand_in_weights and not report:
            weights = StandIns(weights)
        conversion = lower_layers(definition, options, weights, keep_going=report)
    if not report:
        for text in conversion.warnings[:_MOST_WARNINGS]:  # one often explains a refusal
            warnings.warn(ConversionWarning(printable(text)), stacklevel=3)
        if conversion.problems:
            raise ConversionError(*conversion.problems)
    if isinstance(weights, StandIns):
        weights.normalize(conversion.model)
    return conversion


def reopen(model: onnx.ModelProto) -> Conversion:
    """Take up a converted file, so that `finish` can add what it lacks."""
    return Conversion.stored(raise_opset(model))


def finish(conversion: Conversion, options: Options, *, threads: int = 0) -> onnx.ModelProto:
    """Apply the passes that the options choose. This uses the conversion up.

    Tuning suits a session of `threads`, by default one for each core.
    """
    model, destination = conversion.model, targets.destination(options)
    conversion.blobs.clear()  # so that a pass that replaces weights can free them
    conversion.options = conversion.options or options.recorded()
    # These add plain nodes, so they come before all that rewrites.
    arrangement = expose_boxes(conversion, options)
    add_labels(conversion, options)
    add_preprocess(conversion, options)
    log.info("Simplifying the graph")
    apply(SIMPLIFY, model)
    # Ranges are measured on the net's own layers, which tuning takes apart; and drift is
    # measured before suppression.
    lower_precision(conversion, options, half_arithmetic=destination.half_arithmetic)
    arrange(conversion, arrangement, options)  # late: only an output keeps its name through those
    log.info("Rewriting for the target")
    with assuming(Processor(threads, picture=conversion.preprocess.get("size"))):
        apply(destination.passes, model)
    write_metadata(conversion)
    return ir.to_proto(model)
