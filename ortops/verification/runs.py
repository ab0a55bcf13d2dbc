"""Run a conversion and its reference on one input, and line up their tensors."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import onnx

from ortops.converter import (
    LAYER_PREFIX,
    Array,
    Options,
    Preprocess,
    finish,
    lower,
    picture_feeder,
    read,
    reopen,
)
from ortops.core.files import Source
from ortops.core.metadata import Metadata
from ortops.core.options import Shape
from ortops.core.pictures import as_fed, read_picture
from ortops.core.samples import seeded_input
from ortops.errors import suggestion
from ortops.session import InferenceSession, internal_options
from ortops.verification import opencv
from ortops.verification.compare import TOLERANCE, Report, compare, is_table
from ortops.verification.differences import Site, known_difference

Reference: TypeAlias = str | os.PathLike[str] | Mapping[str, Array]


def verify(
    definition: Source,
    weights: Source | None = None,
    *,
    reference: Reference | None = None,
    picture: Source | None = None,
    preprocess: Mapping[str, Any] | None = None,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    **options: Any,
) -> Report:
    """Convert a model with `options`, and compare its layers with a reference.

    The reference holds arrays by tensor or layer name, the inputs among them. Without one it is
    OpenCV 4. An input that is not recorded comes from the picture, or else from the seed.
    """
    net, recorded = read(definition, weights), _load(reference)
    for blob in net.inputs:
        if blob.name in recorded and recorded[blob.name].ndim > 1:
            net.inputs[blob] = recorded[blob.name].shape
    wanted_options = Options.of(preprocess=preprocess, **options)
    shapes = {blob.name: shape for blob, shape in net.input_shapes(wanted_options).items()}
    settings = net.picture_settings(), wanted_options.preprocess
    inputs = _inputs(shapes, recorded, picture, *settings, seed)
    records = net.needed(net.select(wanted_options.outputs).values())
    known = {b.name for r in records for b in r.outputs} | {r.name for r in records}
    if reference is None:
        names, unused = [LAYER_PREFIX + r.name for r in records if r.outputs], []
    else:
        names = [name for name in recorded if name in known - inputs.keys()]
        unused = [name for name in recorded if name not in names and name not in inputs]
        _check_overlap(names, unused, known)
    sizes = {name: values.shape for name, values in inputs.items()}
    probed = replace(wanted_options, input_shapes=sizes, outputs=tuple(names))
    probed = replace(probed, preprocess=replace(probed.preprocess, in_graph=False))
    conversion = lower(net, probed)
    if reference is None:
        theirs = opencv.record_layers(net, conversion.blobs, inputs)
        recorded = {LAYER_PREFIX + record.name: values for record, values in theirs.items()}
    results = _run(finish(conversion, probed), inputs)

    # Of a layer with several outputs, the reference holds the first.
    chosen = {key: next(iter(net.select([key]).items())) for key in names}
    seen = {blob: inputs.get(blob.name) for blob in net.inputs}
    seen |= {blob: results[name] for name, blob in chosen.values()}
    order = {record: index for index, record in enumerate(records)}
    layers = [(b.producer, key) for key, (_, b) in chosen.items() if b.producer and key in recorded]
    report = Report("OpenCV 4" if reference is None else "the recorded arrays", [], unused)
    for record, key in sorted(layers, key=lambda pair: order.get(pair[0], len(order))):
        name, blob = chosen[key]
        got, want = results[name], recorded[key]
        want = opencv.in_our_layout(record, want, got) if reference is None else want
        item = compare(record.name, blob.name, got, want, tolerance)
        if reference is None and not item.agrees and not report.first_divergence:
            x = seen.get(record.inputs[0]) if record.inputs else None
            site, forks = Site(record, () if x is None else x.shape), net.registry.forks
            theirs_alone = (
                f"It does not read this layer as the dialect {name} does"
                for name in conversion.dialects
                if name != "opencv" and record.type in forks.get(name, ())
            )
            report.known_difference = known_difference(site) or next(theirs_alone, None)
        report.comparisons.append(item)
    return report


def verify_converted(
    model: onnx.ModelProto,
    reference: Reference,
    *,
    picture: Source | None = None,
    preprocess: Mapping[str, Any] | None = None,
    tolerance: float = TOLERANCE,
    folder: str | os.PathLike[str] | None = None,
) -> Report:
    """Compare the outputs of a finished file, which no longer has all its layers.

    `folder` holds its external data, if it has any.
    """
    recorded = _load(reference)
    metadata = Metadata.of(model)
    settings, given = metadata.preprocess, Options.of(preprocess=preprocess).preprocess
    shapes: dict[str, Shape] = {
        value.name: [d.dim_value or d.dim_param for d in value.type.tensor_type.shape.dim]
        for value in model.graph.input
    }
    first, own_outputs = model.graph.input[0].name, {y.name for y in model.graph.output}
    if "trained" in settings and first in recorded and not own_outputs & recorded.keys():
        recorded[first] = _as_unit_rgb(recorded[first], **settings["trained"])
    if picture is not None and settings.get("in_graph"):
        pixels = as_fed(read_picture(picture), settings)[None]
        recorded[first], picture = pixels, None
    inputs = _inputs(shapes, recorded, picture, settings, given, seed=0)
    results = _run(model, inputs, folder)
    wanted = {name: recorded[name] for name in results if name in recorded}
    spare = {k: v for k, v in recorded.items() if k not in wanted and k not in inputs}
    if metadata.layout:  # the framework recorded its own form, so meet it halfway

        def rearranged(**options: Any) -> list[Array]:
            return list(_run(finish(reopen(model), Options.of(**options)), inputs, folder).values())

        for name in [name for name, x in spare.items() if is_table(x)][:1]:
            wanted[name], results[name] = spare.pop(name), rearranged(nms=True)[0]
        width = (metadata.classes or 0) + 5
        if heads := [k for k, x in spare.items() if x.ndim == 3 and x.shape[2] == width]:
            table = np.concatenate([spare.pop(name) for name in heads], 1)
            centre, half = table[..., :2], table[..., 2:4] / 2
            wanted["boxes"] = np.concatenate([centre - half, centre + half], 2)
            wanted["scores"] = table[..., 5:]
            results["boxes"], results["scores"] = rearranged(layout="boxes")[:2]
    unused = list(spare)
    _check_overlap(wanted, unused, set(results))
    items = [compare(name, name, results[name], want, tolerance) for name, want in wanted.items()]
    return Report("the recorded arrays", items, unused)


def _as_unit_rgb(fed: Array, mean: Any, scale: Any, channels: str) -> Array:
    """Turn what the framework was fed into what a file for Ultralytics takes."""
    pixels = fed / np.float64(scale) + mean
    return np.asarray((pixels[:, ::-1] if channels == "bgr" else pixels) / 255, np.float32)


def _load(reference: Reference | None) -> dict[str, Array]:
    if reference is None or isinstance(reference, Mapping):
        return {name: np.asarray(values) for name, values in (reference or {}).items()}
    try:
        with np.load(reference) as archive:
            return dict(archive)
    except (ValueError, EOFError, TypeError, AttributeError) as error:
        raise ValueError(f"{os.fspath(reference)}: it is not an .npz of named arrays") from error


def _check_overlap(wanted: Collection[str], unused: list[str], known: set[str]) -> None:
    if not wanted:
        hint = suggestion(unused[0], known) if unused else ""
        raise ValueError(f"the reference names no tensor of the model; it has {unused[:5]}.{hint}")


def _inputs(
    shapes: Mapping[str, Shape],
    recorded: Mapping[str, Array],
    picture: Source | None,
    settings: Mapping[str, Any],
    given: Preprocess,
    seed: int,
) -> dict[str, Array]:
    inputs = {}
    for position, (name, shape) in enumerate(shapes.items()):
        sizes = [
            size if isinstance(size, int) else 0 if axis else 1 for axis, size in enumerate(shape)
        ]
        is_picture = position == 0 and len(shape) == 4 and shape[1] in (1, 3)
        if name in recorded:
            inputs[name] = (
                recorded[name].reshape(sizes) if recorded[name].ndim == 1 else recorded[name]
            )
        elif recorded and picture is None:
            raise ValueError(
                f"the reference lacks the input {name!r}; record it, or give the picture"
            )
        elif picture is not None and is_picture:
            inputs[name] = picture_feeder(shape, settings, given)(read_picture(picture))
        elif not all(sizes):
            raise ValueError(f"the input {name!r} is {list(shape)}; give its size, or a picture")
        elif is_picture:  # any range will do for noise, so an unknown mean needs no answer
            noise = seeded_input([1, *sizes[2:], 3], np.uint8, {}, seed=seed)[0]
            inputs[name] = picture_feeder(shape, {"mean": 0, **settings}, given)(noise)
        else:
            inputs[name] = seeded_input(
                [math.prod(sizes)], np.float32, {}, seed=seed + position
            ).reshape(sizes)
    return inputs


def _run(
    model: onnx.ModelProto,
    inputs: Mapping[str, Array],
    folder: str | os.PathLike[str] | None = None,
) -> dict[str, Array]:
    session = InferenceSession(model, internal_options(folder=folder))
    feeds = {
        value.name: inputs[value.name].astype(np.uint8 if "uint8" in value.type else np.float32)
        for value in session.get_inputs()
    }
    names = [value.name for value in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))
