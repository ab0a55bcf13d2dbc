"""`ortops verify`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ortops.cli import options, terminal


@click.command()
@click.argument(
    "files", metavar="MODEL [WEIGHTS] [PICTURE]", type=options.FILE, nargs=-1, required=True
)
@click.option(
    "--reference",
    type=options.FILE,
    help="An .npz of tensors from the original framework.  [default: run OpenCV 4]",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="For the input, without a picture.")
@click.option("--tolerance", type=click.FloatRange(0), default=5e-4, show_default=True)
@click.option("--tune", type=click.Choice(["cpu", "gpu"]), help="Verify the tuned conversion.")
@options.as_json
@options.preprocessing
@options.legacy
def verify(
    files: Sequence[Path],
    reference: Path | None,
    seed: int,
    tolerance: float,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Compare a conversion with a reference, layer by layer. Exits 1 if they diverge."""
    from ortops import verification
    from ortops.cli.models import is_legacy, load_converted

    legacy = is_legacy(files)
    pictures = files[1 + legacy :]
    if len(pictures) > 1 or not (legacy or reference):
        raise click.UsageError("give at most one picture, and --reference for a converted file")
    common: dict[str, Any] = {"picture": next(iter(pictures), None), "tolerance": tolerance}
    common["preprocess"] = options.take_preprocess(keywords)
    with terminal.progress():
        if reference and not legacy:
            model = load_converted(files[0], **keywords)
            report = verification.verify_converted(
                model, reference, folder=files[0].parent, **common
            )
        else:
            definition, weights = files[0], files[1] if len(files) > 1 else None
            report = verification.verify(
                definition, weights, reference=reference, seed=seed, **common, **keywords
            )
    first = report.first_divergence
    if as_json:
        terminal.say_json(dataclasses.asdict(report) | {"first_divergence": first and first.layer})
    else:
        _print(report)
    click.get_current_context().exit(int(first is not None))


def _print(report: Any) -> None:
    def verdict(item: Any) -> str:
        if item.error is None:
            return f"not comparable with {terminal.shape(item.reference_shape)}"
        return f"{item.error:.1e}" + ("" if item.agrees else "  diverges")

    rows = [(i.layer, i.tensor, terminal.shape(i.shape), verdict(i)) for i in report.comparisons]
    terminal.table(("layer", "tensor", "shape", "error"), rows)
    if report.unused:
        terminal.say(f"Not in the model, so not compared: {', '.join(report.unused)}")
    if first := report.first_divergence:
        terminal.say(f"The first layer that diverges from {report.reference} is {first.layer!r}.")
    else:
        terminal.say(f"All {len(rows)} tensors agree with {report.reference}.")
    if report.known_difference:
        terminal.say(f"OpenCV has a known difference there. {report.known_difference}.")
