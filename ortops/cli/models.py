"""A command's MODEL [WEIGHTS] arguments, and the .data file that Darknet's own commands take."""

from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

import click

from ortops.core.files import File
from ortops.running.recipe import is_legacy

if TYPE_CHECKING:
    import onnx

__all__ = ["is_legacy", "labels_of_data_file", "load_converted"]


def load_converted(path: Path, **conversion_options: object) -> "onnx.ModelProto":
    from ortops.running.building import read_converted

    if any(conversion_options.values()):
        raise click.UsageError(
            "--input-shape, --outputs, --blob and --dialect apply to legacy models only"
        )
    return read_converted(path)


def labels_of_data_file(path: Path) -> Path | None:
    """Return the class names that a Darknet .data file points to, if it does."""
    pairs = (line.partition("=") for line in File(path, "data file").text().splitlines())
    values = {key.strip(): value.strip() for key, _, value in reversed(list(pairs))}
    if not (name := values.get("names") or values.get("labels")):
        return None
    # Darknet looks from the working folder. The file has often moved, along with the .data file.
    given = PureWindowsPath(name)
    places = [Path(given.as_posix()), path.parent / given.as_posix(), path.parent / given.name]
    if found := next(filter(Path.is_file, places), None):
        return found
    raise ValueError(f"{path}: this data file names {name}, which is not there; give --labels")
