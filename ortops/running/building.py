"""The cold start: convert a recipe's model for a device. This imports the converter."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from ortops.converter import Conversion, finish, lower, read, reopen
from ortops.core.files import File, Source
from ortops.core.options import Nms, Options, Tune
from ortops.errors import ConversionError
from ortops.running.engine import Facts
from ortops.running.recipe import Recipe, is_legacy
from ortops.running.sessions import has_external_data

_USUAL_THRESHOLD = 0.25
_FOR_DEFINITIONS = ("input_shapes", "outputs", "blobs", "dialect", "stand_in_weights")
_LARGEST_INLINE = 2**30  # bytes of external data that are read in, and so can be tuned


class Built(NamedTuple):
    models: dict[str, onnx.ModelProto]  # "whole", or the stages of a CUDA engine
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
    conversion, options, threshold = _begin(recipe, tune)
    model = finish(conversion, options)
    return Built({"whole": model}, _facts(conversion, model, threshold), conversion.files)


def portable(recipe: Recipe) -> Recipe:
    """Return a recipe that gives the same results on a machine that has none of the files."""
    options = recipe.options
    later = options.precision if options.calibration is None else "float32"
    if options.calibration is None:  # how float16 is best done depends on the device
        recipe = replace(recipe, options=replace(options, precision="float32"))
    built = build(recipe, None)
    if has_external_data(built.models["whole"]):
        raise ValueError("this model is too large to pickle; let each process load it")
    nms = Nms(built.facts.threshold) if options.nms else None
    rest = Options.of(precision=later, nms=nms, preprocess=True)
    return replace(recipe, sources=(built.models["whole"].SerializeToString(),), options=rest)


def _begin(recipe: Recipe, tune: Tune) -> tuple[Conversion, Options, float]:
    """Return the plain graph, the options that will finish it, and the score threshold."""
    options = replace(recipe.options, tune=tune)
    if len(recipe.sources) > 1 or is_legacy(recipe.sources):
        conversion = lower(read(*recipe.sources), options)
    else:
        conversion, options = _reopened(recipe.sources[0], options)
    decoding, wanted = conversion.decoding, options.nms or Nms()
    built_in = conversion.options.get("nms") or {}
    threshold, iou = wanted.over(**built_in)
    if not decoding.heads and (
        threshold < built_in.get("score_threshold", 0)
        or wanted.iou_threshold not in (None, built_in.get("iou_threshold"))
    ):
        raise ValueError("this model holds its own suppression, whose thresholds are fixed")
    nms = Nms(threshold, iou) if decoding.heads else None
    return conversion, replace(options, nms=nms), threshold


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
    is_final = conversion.options.get("tune") or not fits
    return conversion, replace(options, tune=None) if is_final else options


def _facts(conversion: Conversion, model: onnx.ModelProto, threshold: float) -> Facts:
    properties = conversion.metadata().properties()
    picture = next(
        x for x in model.graph.input if x.type.tensor_type.elem_type == onnx.TensorProto.UINT8
    )
    batch = picture.type.tensor_type.shape.dim[0].dim_param
    return Facts(properties, threshold, None, batch or None, conversion.warnings[:50])
