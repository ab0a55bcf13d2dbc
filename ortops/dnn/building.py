"""Open a net's session for some outputs and input shapes: from the cache, or by converting."""

import gc
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnxruntime as ort

from ortops.core.files import File
from ortops.dnn.devices import Placement
from ortops.dnn.source import LARGE, NetSource, collector_paused
from ortops.errors import ConversionError, ConversionWarning
from ortops.running import cache
from ortops.running.sessions import find_session, store_session
from ortops.session import InferenceSession, internal_options

Pattern = tuple[tuple[int | str, ...], ...]  # a shape for each input; a name is any size


@dataclass(frozen=True)
class Recipe:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    pattern: Pattern
    placement: Placement
    threads: int

    @property
    def is_fixed(self) -> bool:
        return all(isinstance(size, int) for shape in self.pattern for size in shape)

    def key(self, source: NetSource, purpose: str = "dnn session") -> cache.Key:
        place = self.placement
        how = place.device.identity, place.tune, place.precision, place.backend, self.threads
        texts = [file for file in source.files if file.framework]  # side files lie beside it
        return cache.Key(texts, purpose, source.identity, self.outputs, self.pattern, how)

    def session_options(self) -> ort.SessionOptions:
        options = internal_options(self.threads)
        options.enable_mem_pattern = self.is_fixed  # one is kept for every size ever seen
        # A program has several sessions, and OpenCV's threads: idle ones must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return options


@dataclass
class Built:
    recipe: Recipe
    session: InferenceSession
    # "warnings"; "origins", the layer behind each node and tensor; and if it read "side_files".
    notes: dict[str, Any]
    owner: object = None  # of the instances of registered classes
    time_shares: Any = None


def build(
    source: NetSource,
    recipe: Recipe,
    shapes: Sequence[Sequence[int]],
    new_options: Callable[[], ort.SessionOptions] | None = None,
) -> Built | None:
    """`shapes` fit the pattern. None means that the net cannot take the pattern's symbols."""
    device, backend = recipe.placement.device, recipe.placement.backend
    new_options = new_options or recipe.session_options
    key, refusal = recipe.key(source), recipe.key(source, "dnn refusal")
    if not source.classes:
        if found := find_session(key, device, new_options, backend):
            return Built(recipe, *found)
        if cache.find(refusal):
            return None
    named = dict(zip(recipe.inputs, shapes, strict=True))
    try:
        with collector_paused():
            *held, notes, files = _convert(source, recipe, named)
            if source.size > LARGE:
                gc.collect(0)  # the converter's graph has cycles, and holds the weights
    except ConversionError:
        if recipe.is_fixed:
            raise
        # A Darknet net's refusal may be about a side file, which can yet be supplied.
        if not source.classes and source.table.framework == "caffe":
            cache.store(refusal)
        return None
    if source.classes:
        return Built(recipe, device.open(held.pop(), new_options(), backend), notes, source.view())
    # With no other reference to it, the model is freed as soon as it is on the disk.
    session = store_session(
        key, held.pop(), device, new_options, backend, notes=notes, files_read=files
    )
    return Built(recipe, session, notes)


def _convert(
    source: NetSource, recipe: Recipe, shapes: Mapping[str, Sequence[int]]
) -> tuple[Any, dict[str, Any], list[File]]:
    from ortops.converter import Options, finish, layer_of, lower

    view = source.view()
    view.use_classes(source.classes, shapes)
    keywords = view.options(dict(zip(recipe.inputs, recipe.pattern, strict=True)), recipe.outputs)
    keywords |= {"tune": recipe.placement.tune, "precision": recipe.placement.precision}
    if source.calibration:
        keywords |= {"precision": "int8", "calibration": source.calibration}
    options = Options.of(**keywords)
    with warnings.catch_warnings(action="ignore", category=ConversionWarning):
        conversion = lower(view.definition, options)
        if not source.classes:
            source.drop_view()
        del view
        if len(first := next(iter(shapes.values()), ())) == 4:
            conversion.preprocess["size"] = list(first[2:])  # what tuning expects of the symbols
        model = finish(conversion, options, threads=recipe.threads)
    graph = conversion.model.graph
    side_files = [f for f in conversion.files if f not in source.files and f.role != "mean_file"]
    notes = {
        # The symbols are our own doing, so the program hears nothing about them.
        "warnings": [text for text in conversion.warnings if "symbolic" not in text],
        "origins": {
            name: layer_of(node)
            for node in graph
            for name in (node.name, *(value.name for value in node.outputs))
            if name
        },
        "side_files": bool(side_files),
    }
    return model, notes, side_files
