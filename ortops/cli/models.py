"""A command's MODEL [WEIGHTS] arguments: a converted file, or a legacy pair in either order."""

from collections.abc import Sequence
from pathlib import Path

import click
import onnx
from google.protobuf.message import DecodeError

from ortops.core.files import File
from ortops.errors import ConversionError

_LEGACY_SUFFIXES = (".cfg", ".weights", ".backup", ".prototxt", ".pbtxt", ".caffemodel")


def is_legacy(paths: Sequence[Path]) -> bool:
    """Whether the first paths are a legacy model's, not a converted file and something else."""
    if paths[0].suffix.lower() in (".onnx", *_LEGACY_SUFFIXES):
        return paths[0].suffix.lower() != ".onnx"
    return any(File(path, "model").framework for path in paths[:2])


def load_converted(path: Path, **conversion_options: object) -> onnx.ModelProto:
    """Read an .onnx file, leaving external data where it is."""
    if any(conversion_options.values()):
        raise click.UsageError(
            "--input-shape, --outputs, --blob and --dialect apply to legacy models only"
        )
    file = File(path, "model")
    file.check_genuine()
    try:
        model = onnx.load_model_from_string(file.read())
    except DecodeError as error:
        raise ConversionError(f"{path}: it is truncated, or is not an ONNX file") from error
    if not model.graph.output:
        raise ConversionError(f"{path}: it is not an ONNX file")
    return model
