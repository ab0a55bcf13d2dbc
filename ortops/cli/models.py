"""A command's MODEL [WEIGHTS] arguments."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ortops.running.recipe import is_legacy

if TYPE_CHECKING:
    import onnx

__all__ = ["is_legacy", "load_converted"]


def load_converted(path: Path, **conversion_options: object) -> "onnx.ModelProto":
    from ortops.running.building import read_converted

    if any(conversion_options.values()):
        raise click.UsageError(
            "--input-shape, --outputs, --blob and --dialect apply to legacy models only"
        )
    return read_converted(path)
