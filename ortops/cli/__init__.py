"""The `ortops` command. Each subcommand imports what it needs, so that --help is instant."""

import gc
import warnings
from typing import Any

import click

from ortops import __version__
from ortops.cli import bench, convert, devices, exec, inspect, run, terminal, verify


class _Commands(click.Group):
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
