"""`ortops.load`: picture in, results out."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Unpack, overload

import numpy as np

from ortops.core.files import Source
from ortops.core.metadata import Metadata
from ortops.core.options import Keywords, Nms, Options
from ortops.core.pictures import Pixels, as_fed
from ortops.errors import ConversionError
from ortops.kernels import Backend
from ortops.running.devices import Device, choose_device
from ortops.running.engine import Answer, SessionEngine
from ortops.running.opening import Engine, open_engine
from ortops.running.pictures import Picture, all_to_pixels, is_picture, snapshot, to_pixels
from ortops.running.recipe import Recipe
from ortops.running.results import (
    Array,
    Classification,
    Detections,
    Outputs,
    Result,
    best_classes,
)

_BATCHES_AT_ONCE = 4  # so that an engine can overlap them


def load(
    model: Source | Any,
    weights: Source | None = None,
    *,
    device: str = "auto",
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    top: int | None = 5,
    batch_size: int = 16,
    threads: int | None = None,
    backend: Backend = "auto",
    **keywords: Unpack[Keywords],
) -> "Model":
    """Load a legacy pair or a converted file, tuned for the device, to run it on pictures.

    device: "auto", "cpu", "cuda", "cuda:1" or "webgpu". "auto" is CUDA where that works.
    score_threshold, iou_threshold: a detector's. By default 0.25 and 0.45, or the model's own.
    top: how many of a classifier's classes a result ranks. None ranks all.
    batch_size: the most pictures that a GPU works on at once.
    threads: for the CPU; by default one for each core.

    The other options are `convert`'s. `tune=None` switches tuning off.
    """
    settings = {"top": top, "batch_size": batch_size, "threads": threads, "backend": backend}
    thresholds = Nms(score_threshold, iou_threshold)
    recipe = new_recipe(model, weights, device, thresholds, keywords, **settings)
    return Model(recipe.anchored()).open()


def new_recipe(
    model: Any, weights: Any, device: str, thresholds: Nms, keywords: Keywords, **settings: Any
) -> Recipe:
    for name in "top", "batch_size", "threads":
        value = settings.get(name)
        if value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise ValueError(f"{name} must be a positive whole number, not {value!r}")
    settings["threads"] = settings.get("threads") or 0
    options = Options.of(**keywords)
    given = options.nms.given if options.nms else {}
    for name in given.keys() & thresholds.given.keys():
        raise ConversionError(f"{name} is given twice: by itself, and in nms")
    given |= thresholds.given
    options = replace(
        options,
        tune=None,
        nms=Nms(**given) if given else None,
        preprocess=replace(options.preprocess, in_graph=True),
    )
    sources = tuple(_source(file) for file in (model, weights) if file is not None)
    tuned = keywords.get("tune", "for the device") is not None
    return Recipe(sources, options, device, tuned, **settings)


def _source(file: Any) -> Source:
    if isinstance(file, str | os.PathLike):
        return Path(file)
    if isinstance(file, bytes | bytearray):
        return bytes(file)
    if hasattr(file, "SerializeToString"):
        return bytes(file.SerializeToString())
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(file).__name__}")


class _Opened(NamedTuple):
    engine: Engine
    device: Device
    metadata: Metadata
    process: int


class Model:
    """A loaded model. Call it with a picture for a result, or with several for a list."""

    def __init__(self, recipe: Recipe, feeds_bgr: bool = False) -> None:
        self._recipe = recipe
        self._opened: _Opened | None = None
        self._portable: Recipe | None = None
        self._feeds_bgr = recipe.options.preprocess.picture == "bgr" or feeds_bgr
        self._locks: dict[int, threading.Lock] = {}  # a forked child's may be held for ever

    def open(self) -> "Model":
        """Start on the device now. A model that was unpickled otherwise waits for its first use."""
        self._state()
        return self

    @property
    def device(self) -> str:
        """Where it runs, such as "cpu" or "cuda:0"."""
        return str(self._state().device)

    @property
    def metadata(self) -> Metadata:
        return self._state().metadata

    @property
    def task(self) -> str:
        """One of "detection", "classification" and "other"."""
        return self.metadata.task

    @property
    def labels(self) -> list[str]:
        return list(self.metadata.labels or ())

    @property
    def batch_size(self) -> int:
        return self._state().engine.batch_size

    @overload
    def __call__(self, pictures: Picture, *, inputs: Mapping[str, Array] | None = None) -> Any: ...
    @overload
    def __call__(
        self, pictures: Iterable[Picture], *, inputs: Mapping[str, Array] | None = None
    ) -> list[Any]: ...
    def __call__(self, pictures: Any, *, inputs: Mapping[str, Array] | None = None) -> Any:
        """A picture is a path, a file's content, a PIL image or a uint8 RGB array.

        `inputs` holds whatever else the net takes.
        """
        if is_picture(pictures):
            return self._run([pictures], [to_pixels(pictures)], inputs)[0]
        return list(self._results(pictures, inputs, None))

    def stream(
        self, pictures: Iterable[Picture], *, inputs: Mapping[str, Array] | None = None
    ) -> Iterator[Result]:
        """Yield a result for each picture, in order, and hold only a few batches of them.

        They count as frames: a recurrent net keeps its state from each to the next.
        """
        return self._results(pictures, inputs, {})

    def _results(
        self,
        pictures: Iterable[Picture],
        inputs: Mapping[str, Array] | None,
        state: dict[str, Array] | None,
    ) -> Iterator[Result]:
        size = self.batch_size * _BATCHES_AT_ONCE if self.batch_size > 1 else 1
        # A camera's or an animation's iterator may yield one buffer over and over.
        may_reuse = size > 1 and not isinstance(pictures, Sequence | np.ndarray)
        rest = map(snapshot, pictures) if may_reuse else iter(pictures)
        while chunk := list(itertools.islice(rest, size)):
            yield from self._run(chunk, all_to_pixels(chunk), inputs, state)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the whole net, untuned, and the device as it was asked for."""
        recipe = self._recipe
        if self._portable is None:
            from ortops.running.building import portable

            if recipe.key.is_outdated:
                raise ValueError("the model's files have changed or gone since it was loaded")
            self._portable = portable(recipe)
        return _unpickled, (self._portable, self._feeds_bgr)

    def __repr__(self) -> str:
        return f"<ortops model for {self.task} on {self.device}>"

    def _state(self) -> _Opened:
        opened = self._opened
        if opened and (opened.device.kind == "cpu" or opened.process == os.getpid()):
            return opened
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._opened is opened:
                device = choose_device(self._recipe.device)
                if opened:
                    text = "a forked process cannot use its parent's GPU, so this one takes the CPU"
                    warnings.warn(text, RuntimeWarning, stacklevel=4)
                    _inherited.append(opened)
                engine = open_engine(self._recipe, device)
                metadata = Metadata.read(engine.facts.properties)
                self._opened = _Opened(engine, device, metadata, os.getpid())
        return self._state()

    def _run(
        self,
        pictures: Sequence[Picture],
        pixels: Sequence[Pixels],
        inputs: Mapping[str, Array] | None,
        state: dict[str, Array] | None = None,
    ) -> list[Result]:
        engine, _, metadata, _ = self._state()
        if self._feeds_bgr:
            pixels = [
                x[..., ::-1] if isinstance(picture, np.ndarray) else x
                for picture, x in zip(pictures, pixels, strict=True)
            ]
        results: list[Result] = []

        def deliver(answer: Answer) -> None:
            picture, x = pictures[len(results)], pixels[len(results)]
            shown = x if isinstance(picture, np.ndarray) else picture
            results.append(_result(answer, metadata, self._recipe.top, shown, x.shape))

        fed = [as_fed(x, metadata.preprocess) for x in pixels]
        if isinstance(engine, SessionEngine):
            for x in fed:
                answer, following = engine.step(x, {**(inputs or {}), **(state or {})})
                deliver(answer)
                if state is not None:
                    state.update(following)
        elif inputs:
            raise ValueError("this model takes nothing but a picture")
        else:
            engine.run(fed, deliver)
        return results


_inherited: list[_Opened] = []  # freeing a parent's GPU memory from a child can hang


def _unpickled(recipe: Recipe, feeds_bgr: bool) -> Model:
    model = Model(recipe, feeds_bgr)
    model._portable = replace(recipe)
    return model


def _result(
    answer: Answer, metadata: Metadata, top: int | None, picture: Picture, shape: tuple[int, ...]
) -> Result:
    names = metadata.labels or ()
    if not isinstance(answer, dict):
        return Detections(
            boxes=answer[:, :4] * np.array(shape[1::-1] * 2, np.float32),
            scores=answer[:, 4].copy(),
            classes=answer[:, 5].astype(np.int64),
            names=names,
            picture=picture,
        )
    if metadata.task != "classification":
        return Outputs(answer)
    scores = metadata.class_scores(next(iter(answer.values()))[0].ravel())
    best = best_classes(scores, top)
    return Classification(
        scores=scores[best], classes=best, all_scores=scores, names=names, picture=picture
    )
