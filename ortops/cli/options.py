"""Options that several commands share, each turned into the API's keyword of the same meaning."""

import re
import runpy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path)
_PREPROCESS_KEYS = ("mean", "scale", "channels", "resize", "interpolation")


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _shapes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Any:
    shapes = {}
    for text in texts:
        name, _colon, sizes = text.rpartition(":")
        parts = [part.strip() for part in re.split(r",|(?<=\d)x(?=\d)", sizes)]
        if not all(part.isidentifier() or part.isdecimal() for part in parts):
            raise click.BadParameter(f"{text!r} is not like data:1,3,416,416 or N,3,H,W")
        shapes[name] = [int(part) if part.isdecimal() else part for part in parts]
    if "" in shapes and len(texts) > 1:
        raise click.BadParameter("with several shapes, put the input's name before each")
    return shapes.get("") or shapes or None


def _blobs(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Any:
    blobs: dict[str, list[Any]] = {}
    for text in texts:
        import numpy as np

        layer, equals, path = text.partition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not like LAYER=weights.npy")
        try:
            blobs.setdefault(layer, []).append(np.asarray(np.load(path), np.float32))
        except (ValueError, EOFError, TypeError) as error:
            raise ValueError(f"{path}: it is not a .npy file of numbers") from error
        inputs_read().append(Path(path))
    return blobs or None


def _plugins(_: click.Context, __: click.Parameter, paths: tuple[Path, ...]) -> None:
    for path in paths:
        inputs_read().append(path)
        try:
            runpy.run_path(str(path), run_name=path.stem)
        except Exception as error:
            raise ValueError(f"{path}: the plugin failed: {error!r}") from error


def _numbers(_: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        fractions = [part.partition("/") for part in text.split(",")]
        return [float(top) / float(bottom or 1) for top, _slash, bottom in fractions]
    except (ValueError, ZeroDivisionError):
        if parameter.name == "mean" and not re.fullmatch(r"[\d.,/ -]*", text):
            inputs_read().append(Path(text))
            return text
        raise click.BadParameter(f"{text!r} is not like 1/255 or 104,117,123") from None


def inputs_read() -> list[Path]:
    """The files that options have named so far."""
    paths: list[Path] = click.get_current_context().meta.setdefault("ortops.inputs", [])
    return paths


def take_preprocess(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the preprocessing options from a command's keywords, and return those given."""
    return {key: value for key in _PREPROCESS_KEYS if (value := options.pop(key)) is not None}


def _listed(_: click.Context, __: click.Parameter, names: Iterable[str]) -> list[str] | None:
    return list(names) or None


plugin = click.option(
    "--plugin",
    type=FILE,
    multiple=True,
    expose_value=False,
    callback=_plugins,
    help="A Python file that registers layers.",
)
input_shape = click.option(
    "--input-shape",
    "input_shapes",
    metavar="[NAME:]SIZES",
    multiple=True,
    callback=_shapes,
    help="Sizes or symbols, such as data:N,3,H,W.",
)
outputs = click.option(
    "--outputs",
    "--cut",
    "outputs",
    metavar="NAME",
    multiple=True,
    callback=_listed,
    help="Cut the graph at this tensor or layer. Repeat it for several.",
)
blob = click.option(
    "--blob",
    "blobs",
    metavar="LAYER=FILE.npy",
    multiple=True,
    callback=_blobs,
    help="Weights for a layer. Repeat it for the layer's next blob.",
)
dialect = click.option(
    "--dialect",
    metavar="NAME",
    multiple=True,
    callback=_listed,
    help="The fork that the model was trained in, where its files do not tell.",
)
stand_in_weights = click.option(
    "--stand-in-weights",
    is_flag=True,
    help="Seeded weights for a definition that has none. The results mean nothing.",
)
legacy = _together(input_shape, outputs, blob, stand_in_weights, dialect, plugin)
preprocessing = _together(
    click.option(
        "--mean",
        metavar="VALUES|FILE",
        callback=_numbers,
        help="Subtracted first, in the net's channel order; or a .binaryproto or .npy file. "
        "0 means raw pixels.",
    ),
    click.option("--scale", metavar="VALUES", callback=_numbers, help="Multiplied after the mean."),
    click.option(
        "--channels",
        type=click.Choice(["rgb", "bgr"], case_sensitive=False),
        help="The order that the net takes.  [default: bgr for Caffe, rgb for Darknet]",
    ),
    click.option(
        "--resize",
        type=click.Choice(["stretch", "letterbox", "crop", "cover"]),
        help="How a picture is brought to the net's size.  [default: as the framework does]",
    ),
    click.option(
        "--interpolation",
        type=click.Choice(["linear", "cubic", "nearest"]),
        help="[default: as the definition says, or else linear]",
    ),
)
labels = click.option("--labels", type=FILE, help="Class names, one a line, or an SSD label map.")
thresholds = _together(
    click.option(
        "--score-threshold",
        "--threshold",
        type=click.FloatRange(0, 1),
        help="Keep scores above this.  [default: 0.25]",
    ),
    click.option(
        "--iou-threshold",
        type=click.FloatRange(0, 1),
        help="Darknet: suppress overlaps above this.  [default: 0.45]",
    ),
)
backend = click.option(
    "--backend",
    type=click.Choice(["auto", "numpy", "opencl"]),
    default="auto",
    show_default=True,
    help="What runs the Reorg and PriorBox kernels.",
)


def device(default: str) -> Callable[[Command], Command]:
    text = "cpu, cuda, cuda:1, webgpu, or auto, which takes CUDA where it works."
    return click.option("--device", metavar="NAME", default=default, show_default=True, help=text)


half = click.option(
    "--precision",
    type=click.Choice(["float32", "float16"]),
    default="float32",
    show_default=True,
    help="float16 is faster on a GPU.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def take_thresholds(options: dict[str, Any]) -> dict[str, float]:
    keys = ("score_threshold", "iou_threshold")
    return {key: value for key in keys if (value := options.pop(key)) is not None}
