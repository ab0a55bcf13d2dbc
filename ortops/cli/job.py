"""The work of `ortops run`: read, run, print and draw. A failure costs only its own item."""

import contextlib
import itertools
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from ortops.cli import terminal
from ortops.core.pictures import Pixels, encode_picture, read_picture
from ortops.running.model import Model
from ortops.running.pictures import files_in, is_video, read_ahead
from ortops.running.results import NOTHING_TO_DRAW, Outputs, Result
from ortops.saving import Writer


class Source(NamedTuple):
    path: Path
    name: Path  # within the folder that the user gave, or else the file's alone


def list_sources(paths: Iterable[Path], output: str | None) -> list[Source]:
    sources = []
    for path in paths:
        if path.is_dir():
            found = files_in(path, apart_from=Path(output) if output else None)
            sources += [Source(file, file.relative_to(path)) for file in found]
        else:
            sources.append(Source(path, Path(path.name)))
    return sources


class Drawings:
    """Where marked pictures go: into the one file that the user named, or into a folder."""

    def __init__(self, output: str, sources: Sequence[Source], inputs: Iterable[Path]) -> None:
        self.output, self._taken = Path(output), Counter[Path]()
        self._is_file = bool(os.path.splitext(output)[1]) and not self.output.is_dir()
        self._writer = Writer([*inputs, *(s.path for s in sources)] if self._is_file else [])
        if not self._is_file:
            if self.output.exists() and not self.output.is_dir():
                raise ValueError(f"{output} is a file, not a folder")
        elif len(sources) > 1:
            raise click.UsageError("with several pictures, -o names a folder")
        elif is_video(self.output) != is_video(sources[0].path):
            wanted = "a picture, such as .png" if is_video(self.output) else "a video, such as .mp4"
            raise click.UsageError(f"-o must name {wanted}, or a folder")
        else:
            self._writer.check(output)

    def write(self, source: Source, suffix: str, write: Callable[[Path], object]) -> Path:
        if self._is_file:
            return self._writer.write(self.output, write)
        path = self.output / source.name.with_suffix(suffix)
        self._taken[path] += 1
        if self._taken[path] > 1:
            path = path.with_stem(f"{path.stem}-{self._taken[path]}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return self._writer.write(path, write, named=False)


class Job:
    def __init__(
        self, sources: Sequence[Source], output: str | None, inputs: Iterable[Path], as_json: bool
    ) -> None:
        self.sources, self.as_json = sources, as_json
        self.has_video = any(is_video(source.path) for source in sources)
        self.drawings = Drawings(output, sources, inputs) if output else None
        self.reports: list[dict[str, Any]] = []
        self.succeeded = True

    def run(self, model: Model) -> bool:
        if self.drawings and model.task == "other":
            self._fail(ValueError(NOTHING_TO_DRAW))
            self.drawings = None
        try:
            for are_videos, group in itertools.groupby(self.sources, lambda s: is_video(s.path)):
                if not are_videos:
                    self._pictures(model, list(group))
                    continue
                for source in group:
                    with self._surviving():
                        self._video(model, source)
        finally:  # also after Ctrl-C
            if self.as_json and not self.has_video:
                terminal.say_json(self.reports)
        return self.succeeded

    def _pictures(self, model: Model, sources: Sequence[Source]) -> None:
        def readable() -> Iterator[tuple[Source, Pixels]]:
            readings = read_ahead(read_picture, (s.path for s in sources), 2 * model.batch_size)
            for source, reading in zip(sources, readings, strict=True):
                advance()
                with self._surviving():
                    reading.result()
                if not reading.exception():
                    yield source, reading.result()

        with terminal.counter("pictures", len(sources)) as advance:
            for batch in _batches(readable(), model.batch_size):
                for source, result in self._results(model, batch):
                    report = {"picture": str(source.path), **_summary(result)}
                    self._report(report["picture"], report, lambda: self._draw(source, result))  # noqa: B023

    def _results(
        self, model: Model, batch: Sequence[tuple[Source, Pixels]]
    ) -> list[tuple[Source, Result]]:
        try:
            sources, pixels = zip(*batch, strict=True)
            return list(zip(sources, model(pixels), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            if len(batch) > 1:
                return [pair for item in batch for pair in self._results(model, [item])]
            self._fail(ValueError(f"{batch[0][0].path}: {terminal.describe(error)}"))
            return []

    def _draw(self, source: Source, result: Result) -> Path | None:
        def write(draft: Path) -> None:
            assert self.drawings
            named = self.drawings.output.with_suffix(draft.suffix)
            draft.write_bytes(encode_picture(result.draw(), named))

        with self._surviving():
            return self.drawings.write(source, ".png", write) if self.drawings else None
        return None

    def _video(self, model: Model, source: Source) -> None:
        from ortops.running.video import Video, write_video

        def results() -> Iterator[tuple[float, Result]]:
            with self._surviving():  # a video that breaks off is marked up to there
                frames, fed = itertools.tee(self._until_failure(video))
                for result, frame in zip(model.stream(f.pixels for f in fed), frames, strict=True):
                    place = {"frame": frame.index, "time": round(frame.time, 6)}
                    report = {"video": str(source.path), **place, **_summary(result)}
                    self._report(f"{source.path} frame {frame.index}", report)
                    advance()
                    yield frame.time, result

        with Video(source.path) as video, terminal.counter("frames", video.length) as advance:
            pending = results()
            if self.drawings:
                marked = ((time, result.draw()) for time, result in pending)
                with self._surviving():
                    path = self.drawings.write(
                        source, ".mp4", lambda draft: write_video(draft, marked, video.rate)
                    )
                    if not self.as_json:
                        terminal.say(f"  drawn in {path}")
            for _ in pending:  # all of them, or those that a failed drawing has left
                pass

    def _until_failure(self, items: Iterable[Any]) -> Iterator[Any]:
        with self._surviving():
            yield from items

    def _report(
        self, title: str, report: dict[str, Any], draw: Callable[[], Path | None] = lambda: None
    ) -> None:
        """The result is out, or safe, before its drawing begins."""
        if not self.as_json:
            terminal.say(title, *_lines(report))
        elif not self.has_video:
            self.reports.append(report)
        if drawing := draw():
            report["drawing"] = str(drawing)
            if not self.as_json and self.drawings and drawing != self.drawings.output:
                terminal.say(f"  drawn in {drawing}")
        if self.as_json and self.has_video:
            terminal.say(json.dumps(report))

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except Exception as error:  # those of PyAV and ONNX Runtime share no narrower base
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        terminal.complain("error", terminal.describe(error))
        self.succeeded = False


def _batches(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while batch := list(itertools.islice(items, size)):
        yield batch


def _summary(result: Result) -> dict[str, Any]:
    return result.to_dict(values=False) if isinstance(result, Outputs) else result.to_dict()


def _lines(report: dict[str, Any]) -> Iterator[str]:
    found = report.get("detections", report.get("classes"))
    if found == []:
        yield "  nothing found"
    width = max((len(item["label"]) for item in found or ()), default=0)
    for item in found or ():
        box = f"  {[round(edge) for edge in item['box']]}" if "box" in item else ""
        score = "not a number" if item["score"] is None else f"{item['score']:.3f}"
        yield f"  {item['label']:<{width}}  {score}{box}"
    for item in report.get("outputs", ()):
        sizes = terminal.shape(item["shape"])
        yield f"  {item['name']}  {sizes}  from {item['min']} to {item['max']}"
