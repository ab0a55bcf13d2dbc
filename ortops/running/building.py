"""The cold start: convert a recipe's model for a device. This imports the converter."""

import contextlib
from base64 import b64encode
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from ortops.converter import (
    Conversion,
    Definition,
    cuda_stages,
    exact_suppression,
    finish,
    lower,
    read,
    reopen,
)
from ortops.core.files import File, Source
from ortops.core.metadata import Metadata
from ortops.core.options import Nms, Options, Tune
from ortops.errors import ConversionError
from ortops.running.engine import Facts
from ortops.running.recipe import Recipe, is_legacy
from ortops.running.sessions import has_external_data

WHOLE = "whole"

_USUAL_THRESHOLD = 0.25
_MOST_WARNINGS = 50
_FOR_DEFINITIONS = ("input_shapes", "outputs", "blobs", "dialect", "stand_in_weights")
_LARGEST_INLINE = 2**30  # bytes of external data that are read in, and so can be tuned


class Built(NamedTuple):
    models: dict[str, onnx.ModelProto]  # the whole, or the stages of a CUDA engine
    facts: Facts
    files_read: list[File]


def read_converted(source: Source) -> onnx.ModelProto:
    """Read an .onnx file, leaving external data where it is."""
    file = File(source, "model")
    file.check_genuine()
    try:
        model = onnx.load_model_from_string(file.read())
    except DecodeError as error:
        raise ConversionError(f"{file.name}: it is truncated, or is not an ONNX file") from error
    if not model.graph.output:
        raise ConversionError(f"{file.name}: it is not an ONNX file")
    return model


def build(recipe: Recipe, tune: Tune) -> Built:
    """Build one model that takes a picture and gives the final outputs."""
    conversion, options, facts = _begin(recipe, tune)
    return _whole(conversion, finish(conversion, options, threads=recipe.threads), facts)


def build_for_gpu(recipe: Recipe, tune: Tune, *, staged: bool = False) -> Built:
    """Build the stages of a CUDA engine if asked and able, or else one model.

    That leaves suppression to the CPU, for which a GPU provider would go back and forth.
    """
    conversion, options, facts = _begin(recipe, tune)
    detects = _has_boxes(conversion)
    try:
        model = finish(conversion, replace(options, layout="boxes") if detects else options)
    except ConversionError:
        if not detects:
            raise
        return build(recipe, tune)  # each class has its own boxes; any other cause will show again
    if detects:  # a table of candidates must be built for the number of rows that is read from it
        rule = conversion.decoding.suppression
        most = min(filter(None, (facts.most, rule.get("keep_top_k"))), default=None)
        conversion.decoding = replace(conversion.decoding, suppression={**rule, "keep_top_k": most})
        facts = replace(facts, most=most)
    whole = _whole(conversion, model, facts)
    if staged and not has_external_data(model) and (cut := cuda_stages(conversion)):
        (stages, symbol), facts = cut, whole.facts
        if symbol:
            facts = replace(facts, batch_symbol=symbol, shares_batch=True)
        return Built(stages, facts, conversion.files)
    if detects:
        suppression = b64encode(exact_suppression(conversion).SerializeToString()).decode()
        return whole._replace(facts=replace(whole.facts, suppression=suppression))
    return whole


def portable(recipe: Recipe) -> Recipe:
    """Return a recipe that gives the same results on a machine that has none of the files."""
    options = recipe.options
    later = options.precision if options.calibration is None else "float32"
    if options.calibration is None:  # how float16 is best done depends on the device
        recipe = replace(recipe, options=replace(options, precision="float32"))
    models, facts, _ = build(recipe, None)
    if has_external_data(model := models[WHOLE]):
        raise ValueError("this model is too large to pickle; let each process load it")
    nms = Nms(facts.threshold) if Metadata.of(model).detections else None
    rest = Options.of(precision=later, nms=nms, max_detections=facts.most, preprocess=True)
    return replace(recipe, sources=(model.SerializeToString(),), options=rest)


def _begin(recipe: Recipe, tune: Tune) -> tuple[Conversion, Options, Facts]:
    """Return the plain graph, the options that will finish it, and what limits its results."""
    # Results look the same in any layout, and the host cuts them to length for nothing.
    options = replace(recipe.options, tune=tune, layout=None, max_detections=None)
    if len(recipe.sources) > 1 or is_legacy(recipe.sources):
        conversion = _for_one_picture(read(*recipe.sources), options)
    else:
        conversion, options = _reopened(recipe.sources[0], options)
    most = recipe.options.max_detections or conversion.options.get("max_detections")
    decoding, wanted = conversion.decoding, options.nms or Nms()
    chosen = conversion.options.get("nms") or {}  # when the file was converted
    held = {**_first_release_threshold(conversion), **chosen, **decoding.suppression}
    least = held.get("score_threshold", 0)
    usual = chosen.get("score_threshold", max(least, _USUAL_THRESHOLD))
    threshold = usual if wanted.score_threshold is None else wanted.score_threshold
    nms = None
    if _has_boxes(conversion):
        nms = Nms(threshold, wanted.iou_threshold)
    elif not decoding.detections:
        if wanted.given or recipe.options.max_detections:
            raise ConversionError("thresholds are for detectors, and this model is not one")
    elif threshold < least or wanted.iou_threshold not in (None, held.get("iou_threshold")):
        raise ConversionError(
            "this file holds its own suppression, whose thresholds are fixed "
            f"(scores above {least:g}); give the legacy files, or convert them again"
        )
    return conversion, replace(options, nms=nms), Facts({}, threshold, most)


def _for_one_picture(definition: Definition, options: Options) -> Conversion:
    """Deploy files often declare a batch of ten, which would be ten copies of the picture."""
    shapes = list(definition.declared.values())
    if options.input_shapes is None and len(shapes) == 1 and len(shapes[0] or ()) == 4:
        batch, *rest = shapes[0]
        if batch != 1:
            with contextlib.suppress(ConversionError):  # some layer counts on the batch
                return lower(definition, replace(options, input_shapes=[1, *rest]))
            options = replace(options, input_shapes=shapes[0])
    return lower(definition, options)


def _has_boxes(conversion: Conversion) -> bool:
    """Whether this is a detector that can be suppressed anew."""
    decoding = conversion.decoding
    names = {value.name for node in conversion.model.graph for value in node.outputs}
    is_open = len(decoding.detections) == 1 and {decoding.boxes, decoding.scores} <= names
    return bool(decoding.heads or decoding.layout or is_open)  # tuning may have fused them away


def _first_release_threshold(conversion: Conversion) -> dict[str, float]:
    """Those files do not record a Caffe detector's. It is what their first count compares with."""
    if conversion.decoding.detections and not conversion.decoding.suppression:
        for node in conversion.model.graph:
            bar = node.inputs[1] if node.op_type == "Greater" else None
            then = {n.op_type for reader in node.successors() for n in reader.successors()}
            if bar and bar.const_value is not None and "ReduceSum" in then:
                return {"score_threshold": float(str(bar.const_value.numpy().max()))}
    return {}


def _reopened(source: Source, options: Options) -> tuple[Conversion, Options]:
    if given := [name for name in _FOR_DEFINITIONS if getattr(options, name)]:
        raise ConversionError(f"{given[0]} applies to legacy models only, not to a converted file")
    proto, path = read_converted(source), File(source, "model").path
    folder = path.parent if path else Path()
    external = {
        entry.value
        for tensor in proto.graph.initializer
        for entry in tensor.external_data
        if entry.key == "location"
    }
    data = [File(folder / name, f"external data {name}") for name in sorted(external)]
    fits = sum(file.size for file in data) <= _LARGEST_INLINE
    if fits:
        onnx.load_external_data_for_model(proto, str(folder))
    conversion = reopen(proto)
    conversion.files += data if fits else []
    stored = conversion.options.get("precision", "float32")
    if stored != "float32":
        if options.precision not in ("float32", stored):
            raise ConversionError(f"this file is in {stored}; convert it again to change that")
        options = replace(options, precision="float32", calibration=None)
    is_final = conversion.options.get("tune") == options.tune == "cpu" or not fits
    return conversion, replace(options, tune=None) if is_final else options


def _whole(conversion: Conversion, model: onnx.ModelProto, facts: Facts) -> Built:
    tensors = (x.type.tensor_type for x in model.graph.input)
    picture = next(x for x in tensors if x.elem_type == onnx.TensorProto.UINT8)
    facts = replace(
        facts,
        properties={entry.key: entry.value for entry in model.metadata_props},
        batch_symbol=picture.shape.dim[0].dim_param or None,
        warnings=conversion.warnings[:_MOST_WARNINGS],
    )
    return Built({WHOLE: model}, facts, conversion.files)
