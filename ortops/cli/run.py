"""`ortops run`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ortops.cli import options, terminal

if TYPE_CHECKING:
    from ortops.core.pictures import Pixels


@click.command()
@click.argument(
    "files", metavar="MODEL [WEIGHTS] PICTURE...", type=options.FILE, nargs=-1, required=True
)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="Draw the results into this picture, or into this folder for several.",
)
@options.labels
@options.as_json
@click.option(
    "--top", type=click.IntRange(1), default=5, show_default=True, help="Classes to list."
)
@options.thresholds
@options.preprocessing
@options.backend
@options.legacy
def run(
    files: Sequence[Path],
    output: Path | None,
    labels: Path | None,
    as_json: bool,
    top: int,
    backend: Any,
    **keywords: Any,
) -> None:
    """Detect or classify things in pictures, with a converted file or a legacy pair."""
    from ortops.cli.models import is_legacy, load_converted
    from ortops.converter import Options, lower, read, reopen
    from ortops.core.pictures import read_picture
    from ortops.prediction import Predictor

    legacy = is_legacy(files)
    model_files, pictures = files[: 1 + legacy], files[1 + legacy :]
    if not pictures:
        raise click.UsageError("give a converted file, or a definition and weights, then pictures")
    drawings = _drawing_paths(output, pictures)
    for path in drawings.values():
        options.protect_inputs(path, *files, labels)
    keywords |= {"preprocess": options.take_preprocess(keywords) or True, "labels": labels}
    keywords["nms"] = options.take_thresholds(keywords)
    with terminal.progress():
        if legacy:
            # The Python kernels only run if tuning has not folded them away.
            wanted = Options.of(tune="cpu" if backend == "auto" else None, **keywords)
            conversion = lower(read(*model_files), wanted)
        else:
            own = {key: keywords.pop(key) for key in ("preprocess", "labels", "nms")}
            wanted, conversion = Options.of(**own), reopen(load_converted(files[0], **keywords))
        predict = Predictor(conversion, wanted, folder=files[0].parent, backend=backend)
    reports, failed = [], False
    for path in pictures:
        try:
            pixels = read_picture(path)
        except ValueError as error:  # one bad picture does not cost the others' results
            terminal.complain("error", str(error))
            failed = True
            continue
        reports.append(report := {"picture": str(path), **predict(pixels, top)})
        if not as_json:
            _print(report)
        if output:
            _draw(pixels, report, drawings[path])
    if as_json:
        terminal.say_json(reports)
    click.get_current_context().exit(int(failed))


def _drawing_paths(output: Path | None, pictures: Sequence[Path]) -> dict[Path, Path]:
    if output is None or (len(pictures) == 1 and not output.is_dir()):
        return {pictures[0]: output} if output else {}
    if output.suffix and not output.is_dir():
        raise click.UsageError("with several pictures, -o names a folder")
    paths = {path: output / f"{path.stem}.png" for path in pictures}
    if len(set(paths.values())) < len(paths):
        raise click.UsageError("two pictures have the same name, so one drawing would be lost")
    output.mkdir(parents=True, exist_ok=True)
    return paths


def _print(report: dict[str, Any]) -> None:
    terminal.say(report["picture"])
    found = report.get("detections", report.get("classes"))
    if found == []:
        terminal.say("  nothing found")
    width = max((len(item["label"]) for item in found or ()), default=0)
    for item in found or ():
        box = f"  {[round(edge) for edge in item['box']]}" if "box" in item else ""
        terminal.say(f"  {item['label']:<{width}}  {item['score']:.3f}{box}")
    for item in report.get("outputs", ()):
        sizes = terminal.shape(item["shape"])
        terminal.say(f"  {item['name']}  {sizes}  from {item['min']} to {item['max']}")


def _draw(pixels: Pixels, report: dict[str, Any], path: Path) -> None:
    from ortops.core.pictures import draw_boxes, encode_picture
    from ortops.saving import write_atomically

    if "outputs" in report:
        raise ValueError(
            "the model gives neither detections nor classes, so there is nothing to draw"
        )
    whole = [0, 0, pixels.shape[1], pixels.shape[0]]
    boxes = [
        (item.get("box", whole), f"{item['label']} {item['score']:.2f}", item["class"])
        for item in reversed(report.get("detections") or report.get("classes", [])[:1])
    ]
    write_atomically(path, [encode_picture(draw_boxes(pixels, boxes), path)])
