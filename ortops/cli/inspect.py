"""`ortops inspect`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from ortops.cli import options, terminal


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("weights", type=options.FILE, required=False)
@options.as_json
@options.legacy
def inspect(model: Path, weights: Path | None, as_json: bool, **keywords: Any) -> None:
    """Show a legacy or converted model's layers, and what is unsupported. Weights are optional."""
    from ortops.cli.models import is_legacy, load_converted
    from ortops.inspection import inspect_converted, inspect_legacy

    with terminal.progress():
        if weights or is_legacy([model]):
            overview = inspect_legacy(model, weights, **keywords)
        else:
            overview = inspect_converted(load_converted(model, **keywords))
    if as_json:
        terminal.say_json(dataclasses.asdict(overview))
        return

    def count(number: int | None) -> str:
        return "?" if number is None else f"{number:,}" if number else ""

    def shapes(*all_sizes: Any) -> str:
        return " ".join("?" if sizes is None else terminal.shape(sizes) for sizes in all_sizes)

    rows = [(name, "input", shapes(sizes), "", "") for name, sizes in overview.inputs.items()]
    for row in overview.layers:
        output = "unsupported" if row.problems else shapes(*row.shapes)
        rows.append((row.name, row.type, output, count(row.parameters), count(row.flops)))
    rows.append(("total", "", "", count(overview.parameters), count(overview.flops)))
    terminal.table(("layer", "type", "shape", "parameters", "FLOPs"), rows, ("parameters", "FLOPs"))
    for name, sizes in overview.outputs.items():
        terminal.say(f"output: {name} {shapes(sizes)}")
    if overview.metadata and overview.metadata.options:
        terminal.say(f"task: {overview.metadata.task}")
        terminal.say(f"options: {overview.metadata.options}")
    for name, reason in overview.dialects.items():
        terminal.say(f"dialect: {name} ({reason})")
    for text in overview.warnings:
        terminal.say(f"warning: {text}")
    for text in overview.problems:
        terminal.say(f"problem: {text}")
