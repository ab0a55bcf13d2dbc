"""From a recipe to an engine on a device: out of the cache, or else built and kept there."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import onnxruntime as ort

from ortops.errors import ConversionWarning, printable
from ortops.running import cache
from ortops.running.devices import Device
from ortops.running.engine import Facts, SessionEngine
from ortops.running.recipe import Recipe
from ortops.running.sessions import find_session, has_external_data, store_session
from ortops.session import internal_options

if TYPE_CHECKING:
    from ortops.running.building import Built
    from ortops.running.cuda.engine import CudaEngine

Engine: TypeAlias = "SessionEngine | CudaEngine"


def open_engine(recipe: Recipe, device: Device) -> Engine:
    # The Python kernels only run if tuning has not folded them away. WebGPU fuses by itself.
    tuned = recipe.tuned and recipe.backend == "auto" and device.kind != "webgpu"
    if engine := _find_whole(recipe, device, tuned):
        return engine
    if tuned and device.kind == "cuda":
        return _open_cuda(recipe, device)
    if tuned and recipe.brief:
        tuned = False
        if engine := _find_whole(recipe, device, tuned):
            return engine
    from ortops.running.building import build, build_for_gpu

    builder = build if device.kind == "cpu" else build_for_gpu
    return _store_whole(recipe, device, tuned, builder(recipe, "cpu" if tuned else None))


def _find_whole(recipe: Recipe, device: Device, tuned: bool) -> Engine | None:
    key = recipe.entry_key(device, tuned)
    found = find_session(key, device, lambda: internal_options(recipe.threads), recipe.backend)
    return found and SessionEngine(found[0], _recalled(found[1]), device)


def _store_whole(recipe: Recipe, device: Device, tuned: bool, built: Built) -> Engine:
    (model,), facts, path = built.models.values(), built.facts, recipe.files[0].path
    folder = path.parent if path and has_external_data(model) else None

    def new_options() -> ort.SessionOptions:
        options = internal_options(recipe.threads, folder)
        if facts.batch_symbol:  # then sizes are worked out once
            options.add_free_dimension_override_by_name(facts.batch_symbol, 1)
        return options

    key, notes = recipe.entry_key(device, tuned), asdict(facts)
    session = store_session(
        key, model, device, new_options, recipe.backend, notes=notes, files_read=built.files_read
    )
    return SessionEngine(session, facts, device)


def _open_cuda(recipe: Recipe, device: Device) -> Engine:
    from ortops.running.cuda.engine import CudaEngine, VaryingSizes

    key = recipe.entry_key(device, True).with_parts("stages")
    if entry := cache.find(key):
        with contextlib.suppress(OSError):  # evicted a moment ago
            stages = {name: (entry.folder / name).read_bytes() for name in entry.notes["stages"]}
            return CudaEngine(stages, _recalled(entry.notes["facts"]), device, recipe.batch_size)
    from ortops.running.building import WHOLE, build_for_gpu

    if WHOLE in (built := build_for_gpu(recipe, "gpu", staged=True)).models:
        return _store_whole(recipe, device, True, built)
    stages = {name: model.SerializeToString() for name, model in built.models.items()}
    try:
        engine = CudaEngine(stages, built.facts, device, recipe.batch_size)
    except VaryingSizes:
        return _store_whole(recipe, device, True, build_for_gpu(recipe, "gpu"))

    def write(folder: Path) -> None:
        for name, content in stages.items():
            (folder / name).write_bytes(content)

    cache.store(
        key, write, {"stages": list(stages), "facts": asdict(built.facts)}, built.files_read
    )
    return engine


def _recalled(notes: dict[str, Any]) -> Facts:
    facts = Facts(**notes)
    for text in facts.warnings:
        warnings.warn(ConversionWarning(printable(text)), stacklevel=2)
    return facts
