"""`ortops run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ortops.cli import options, terminal

_PICTURES_THAT_EARN_TUNING = 32


@click.command()
@click.argument(
    "files",
    metavar="MODEL [WEIGHTS] PICTURE|FOLDER|VIDEO...",
    type=options.FILE,
    nargs=-1,
    required=True,
)
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    help="Draw the results into this picture or video, or into this folder.",
)
@options.labels
@options.as_json
@click.option(
    "--top", type=click.IntRange(1), default=5, show_default=True, help="Classes to list."
)
@options.device("auto")
@options.half
@options.thresholds
@options.preprocessing
@options.backend
@options.legacy
def run(
    files: Sequence[Path],
    output: str | None,
    labels: Path | None,
    as_json: bool,
    top: int,
    device: str,
    backend: Any,
    **keywords: Any,
) -> None:
    """Detect or classify things in pictures and videos, with a converted file or a legacy pair."""
    from ortops.cli.job import Job, list_sources
    from ortops.cli.models import is_legacy
    from ortops.core.data_files import is_data_file, names_file
    from ortops.core.files import File, is_caffemodel
    from ortops.core.options import Nms
    from ortops.running.model import Model, new_recipe

    data_files = list(filter(is_data_file, files))
    files = [path for path in files if path not in data_files]
    count = 1 + bool(files and is_legacy(files))
    if len(files) > 1 and count == 2 and not is_legacy(files[1:2]):
        count -= keywords["stand_in_weights"] or is_caffemodel(File(files[0], "model"))
    if len(files) <= count:
        raise click.UsageError("give a converted file, or a definition and weights, then pictures")
    labels = labels or next(map(names_file, data_files), None)
    sources = list_sources(files[count:], output)
    inputs = [*files[:count], *data_files, *options.inputs_read(), *([labels] if labels else [])]
    job = Job(sources, output, inputs, as_json)

    thresholds = Nms(**options.take_thresholds(keywords))
    preprocess = options.take_preprocess(keywords)
    keywords |= {"preprocess": preprocess, "labels": labels}
    brief = len(sources) < _PICTURES_THAT_EARN_TUNING and not job.has_video
    first, second, *_ = *files[:count], None
    settings = {"top": top, "backend": backend, "brief": brief}
    recipe = new_recipe(first, second, device, thresholds, keywords, **settings)  # type: ignore[arg-type]
    with terminal.progress():
        model = Model(recipe).open()
    click.get_current_context().exit(0 if job.run(model) else 1)
