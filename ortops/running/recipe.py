"""What to load: a model's files, and all that decides how it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ortops.core.files import File, Source, is_caffemodel
from ortops.core.options import Options
from ortops.kernels import Backend
from ortops.running import cache
from ortops.running.devices import Device

_LEGACY_SUFFIXES = (".cfg", ".weights", ".backup", ".prototxt", ".pbtxt", ".caffemodel")


def is_legacy(sources: Sequence[Source]) -> bool:
    """Whether these start a legacy model, and are not a converted file and something else."""
    files = [File(source, "model") for source in sources[:2]]
    suffix = files[0].path and files[0].path.suffix.lower()
    if suffix in (".onnx", *_LEGACY_SUFFIXES):
        return suffix != ".onnx"
    plain = (file for file in files if not file.path or not file.path.is_dir())
    return any(file.framework or is_caffemodel(file) for file in plain)


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Source, ...]  # a converted file, or a definition and weights
    options: Options
    device: str = "auto"
    tuned: bool = True
    brief: bool = False  # too few pictures will come to earn back the time that tuning takes
    backend: Backend = "auto"
    threads: int = 0
    batch_size: int = 16
    top: int | None = 5

    @property
    def files(self) -> list[File]:
        return [File(source, "model") for source in self.sources]

    def anchored(self) -> "Recipe":
        """Let its paths outlast a change of working folder: a pickle reads them again."""

        def anchor(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(anchor, value))
            return value.absolute() if isinstance(value, Path) else value

        own = self.options
        preprocess = replace(own.preprocess, mean=anchor(own.preprocess.mean))
        named = {"labels": anchor(own.labels), "calibration": anchor(own.calibration)}
        options = replace(own, preprocess=preprocess, **named)
        return replace(self, sources=anchor(self.sources), options=options)

    @cached_property
    def key(self) -> cache.Key:
        """It tells whether the files have changed since, and starts the keys of entries."""
        named = [File(path, "input") for path in self.options.paths]
        return cache.Key([*self.files, *named], self.options.key(), self.backend)

    def entry_key(self, device: Device, tuned: bool) -> cache.Key:
        return self.key.with_parts(device.identity, tuned, self.threads if tuned else 0)
