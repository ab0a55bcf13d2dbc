"""The `ortops` command. Each subcommand imports what it needs, so that --help is instant."""

import gc
import warnings
from pathlib import Path
from typing import Any

import click

from ortops import __version__
from ortops.cli import bench, convert, devices, exec, inspect, options, run, terminal, verify
from ortops.core.data_files import is_data_file, names_file


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Darknet's commands take a .data file first, so each of these does too."""
        name, command, rest = super().resolve_command(ctx, args)
        takes_it = name in ("convert", "inspect", "verify", "bench")  # `run` finds it anywhere
        if takes_it and rest and is_data_file(data := Path(rest[0])):
            options.inputs_read().append(data)
            rest, is_labelled = rest[1:], any(word.startswith("--labels") for word in rest)
            if command is convert.convert and not is_labelled and (names := names_file(data)):
                rest = ["--labels", str(names), *rest]
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: terminal.complain("warning", str(message))
            try:
                return super().invoke(ctx)
            except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except Exception as error:  # ONNX Runtime's errors share no narrower base
                terminal.complain("error", terminal.describe(error))
                ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Convert Caffe and Darknet models to ONNX, and run them."""


for command in (
    convert.convert,
    run.run,
    inspect.inspect,
    verify.verify,
    bench.bench,
    devices.devices,
    exec.exec_,
):
    main.add_command(command)


def launch() -> None:
    """Run the command as a process. It is short, and collecting cycles would take a tenth of it."""
    gc.set_threshold(100_000)
    try:
        main(prog_name="ortops")
    finally:
        gc.freeze()
