"""From a recipe to an engine on a device: out of the cache, or else built and kept there."""

import warnings
from dataclasses import asdict
from typing import Any

import onnxruntime as ort

from ortops.core.metadata import Metadata
from ortops.core.options import Tune
from ortops.errors import ConversionWarning, printable
from ortops.running.devices import Device
from ortops.running.engine import Engine, Facts, SessionEngine
from ortops.running.recipe import Recipe
from ortops.running.sessions import find_session, has_external_data, store_session
from ortops.session import InferenceSession, internal_options


def open_engine(recipe: Recipe, device: Device) -> tuple[Engine, Facts]:
    # The Python kernels only run if tuning has not folded them away.
    tuned = recipe.tuned and recipe.backend == "auto" and device.kind == "cpu"
    for choice in dict.fromkeys([tuned, tuned and not recipe.brief]):
        key = recipe.entry_key(device, choice)
        if found := find_session(
            key, device, lambda: internal_options(recipe.threads), recipe.backend
        ):
            return _plain(found[0], device, facts := _recalled(found[1])), facts
    from ortops.running.building import build

    tune: Tune = "cpu" if choice else None
    models, facts, files = build(recipe, tune)
    path, is_split = recipe.files[0].path, has_external_data(models["whole"])

    def new_options() -> ort.SessionOptions:
        options = internal_options(recipe.threads, path.parent if path and is_split else None)
        if facts.batch_symbol:  # then sizes are worked out once
            options.add_free_dimension_override_by_name(facts.batch_symbol, 1)
        return options

    session = store_session(
        key,
        models["whole"],
        device,
        new_options,
        recipe.backend,
        notes=asdict(facts),
        files_read=files,
    )
    return _plain(session, device, facts), facts


def _plain(session: InferenceSession, device: Device, facts: Facts) -> Engine:
    detections = Metadata.read(facts.properties).detections
    return SessionEngine(session, device, detections, facts.threshold)


def _recalled(notes: dict[str, Any]) -> Facts:
    facts = Facts(**notes)
    for text in facts.warnings:
        warnings.warn(ConversionWarning(printable(text)), stacklevel=2)
    return facts
