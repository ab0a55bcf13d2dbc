"""All that decides the result of a conversion, as one validated value."""

import dataclasses
import os
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

import numpy as np
import numpy.typing as npt

from ortops.core.data_files import is_data_file, names_file
from ortops.core.files import Source
from ortops.core.fingerprints import fingerprint, plugins
from ortops.core.preprocess import Preprocess
from ortops.errors import ConversionError, suggestion

Shape: TypeAlias = Sequence[int | str]
InputShapes: TypeAlias = Mapping[str, Shape] | Shape
Blobs: TypeAlias = Mapping[str, Sequence[npt.ArrayLike] | npt.NDArray[Any]]
Labels: TypeAlias = Source | Sequence[str] | Mapping[int, str]
Sample: TypeAlias = Source | npt.NDArray[Any] | Mapping[str, npt.NDArray[Any]]
Calibration: TypeAlias = Sample | Iterable[Sample]
Target: TypeAlias = Literal["onnxruntime", "standard"]
Tune: TypeAlias = Literal[None, "cpu", "gpu"]
Precision: TypeAlias = Literal["float32", "float16", "int8"]
Layout: TypeAlias = Literal[None, "raw", "boxes", "deepstream", "ultralytics"]

DEFAULT_OPSET = 18
MOST_DETECTIONS = 1000  # each takes three nodes


@dataclass(frozen=True)
class Nms:
    """Thresholds of suppression. None leaves one to the definition, or else to Darknet's usual."""

    score_threshold: float | None = None
    iou_threshold: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise ConversionError(f"{name} must lie between 0 and 1, not {value!r}")
            object.__setattr__(self, name, float(value))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, score_threshold: float = 0.25, iou_threshold: float = 0.45) -> tuple[float, ...]:
        """Return the two thresholds, with these for any that is not given."""
        usual = {"score_threshold": score_threshold, "iou_threshold": iou_threshold}
        return tuple((usual | self.given).values())


class Keywords(TypedDict, total=False):
    """The options as callers may write them. docs/converting.md explains each."""

    input_shapes: InputShapes | None
    outputs: str | Sequence[str] | None
    blobs: Blobs | None
    stand_in_weights: bool
    dialect: str | Sequence[str] | None
    target: Target
    opset: int
    tune: Tune
    precision: Precision
    calibration: Calibration | None
    nms: bool | Nms | Mapping[str, float] | None
    layout: Layout
    max_detections: int | None
    preprocess: bool | Preprocess | Mapping[str, Any] | None
    labels: Labels | None


@dataclass(frozen=True, eq=False)
class Options:
    """Build it with `of`, which brings each option to one form or refuses it."""

    input_shapes: InputShapes | None = None
    outputs: tuple[str, ...] | None = None
    blobs: Mapping[str, list[npt.NDArray[np.float32]]] = dataclasses.field(default_factory=dict)
    stand_in_weights: bool = False
    dialect: tuple[str, ...] = ()
    target: Target = "onnxruntime"
    opset: int = DEFAULT_OPSET
    tune: Tune = None
    precision: Precision = "float32"
    calibration: tuple[Any, ...] | None = None  # one item for each sample
    nms: Nms | None = None
    layout: Layout = None
    max_detections: int | None = None
    preprocess: Preprocess = dataclasses.field(default_factory=lambda: Preprocess(in_graph=False))
    labels: Path | bytes | tuple[str, ...] | None = None

    @classmethod
    def of(cls, **keywords: Unpack[Keywords]) -> Self:
        for name in keywords.keys() - _READERS:
            raise TypeError(f"there is no option {name!r}.{suggestion(name, _READERS)}")
        given = {name: value for name, value in keywords.items() if value is not None}
        return cls(**{name: _READERS[name](name, value) for name, value in given.items()})

    def __post_init__(self) -> None:
        if self.precision == "float32" and self.calibration is not None:
            raise ConversionError("calibration goes with the precision int8, or float16")
        if self.precision == "int8" and self.calibration is None:
            raise ConversionError("int8 needs calibration: a folder of typical pictures")
        if self.layout and (self.max_detections or self.nms == Nms()):
            other = "max_detections" if self.max_detections else "nms"
            raise ConversionError(f"layout={self.layout!r} is unsuppressed, and so has no {other}")
        if (self.max_detections or 0) > MOST_DETECTIONS:
            raise _refusal("max_detections", f"at most {MOST_DETECTIONS}", self.max_detections)

    @property
    def paths(self) -> list[Path]:
        """The files that the options name."""
        named = [self.labels, self.preprocess.mean, *(self.calibration or ())]
        return [path for path in named if isinstance(path, Path)]

    def key(self) -> str:
        """A digest of the options, the content of their files, and the plugins that are loaded."""
        return fingerprint([self, plugins])

    def recorded(self) -> dict[str, Any]:
        """What a file's metadata says of them: no path, and no array."""
        plain = {name: getattr(self, name) for name in ("target", "tune", "precision", "opset")}
        plain |= {"stand_in_weights": True} if self.stand_in_weights else {}
        outputs = self.outputs and list(self.outputs)
        nms = self.nms.given if self.nms else False
        return plain | {"nms": nms, "outputs": outputs, "blobs": sorted(self.blobs)}


def _refusal(name: str, expected: str, value: object) -> ConversionError:
    return ConversionError(f"{name} must be {expected}, not {value!r:.80}")


def _choice(kind: Any) -> Any:
    def read(name: str, value: object) -> object:
        if not isinstance(value, str) or value not in typing.get_args(kind):
            raise _refusal(name, f"one of {typing.get_args(kind)}", value)
        return value

    return read


def _whole(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise _refusal(name, "a positive whole number", value)
    return int(value)


def _is_list(value: object) -> typing.TypeGuard[Iterable[Any]]:
    """Whether it has items in an order. A string's letters and a set's members are none."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | set)


def _names(name: str, value: object) -> tuple[str, ...]:
    names = tuple(value) if _is_list(value) else (value,)
    if not all(isinstance(item, str) for item in names):
        raise _refusal(name, "a name or a list of names", value)
    return tuple(map(str, names))


def _dialects(name: str, value: object) -> tuple[str, ...]:
    return tuple(part.strip().lower() for text in _names(name, value) for part in text.split(","))


def _shapes(name: str, value: object) -> InputShapes:
    def shape(sizes: object) -> Shape:
        if not _is_list(sizes):
            raise _refusal(name, "a list of sizes, or one for each input's name", sizes)
        return [int(size) if isinstance(size, np.integer) else size for size in sizes]

    return {k: shape(v) for k, v in value.items()} if isinstance(value, Mapping) else shape(value)


def _blobs(name: str, value: object) -> dict[str, list[npt.NDArray[np.float32]]]:
    try:
        return {
            layer: [np.asarray(a, np.float32) for a in (v if isinstance(v, Sequence) else [v])]
            for layer, v in dict(typing.cast(Any, value)).items()
        }
    except (TypeError, ValueError) as error:
        raise _refusal(name, "arrays of numbers by layer name", value) from error


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return bool(value)


def _settings(kind: Any, off: object) -> Any:
    """Read a class of settings from an instance, a mapping or a switch."""

    def read(name: str, value: object) -> object:
        if isinstance(value, bool | np.bool_):
            return kind() if value else off
        if isinstance(value, Mapping):
            known = [item.name for item in dataclasses.fields(kind)]
            for key in value.keys() - known:
                raise ConversionError(
                    f"{name} has no setting {key!r}.{suggestion(str(key), known)}"
                )
            return kind(**value)
        if not isinstance(value, kind):
            raise _refusal(
                name, f"True, False, a dict or an ortops.converter.{kind.__name__}", value
            )
        return value

    return read


def _labels(name: str, value: object) -> Path | bytes | tuple[str, ...]:
    if isinstance(value, str | os.PathLike) and is_data_file(Path(value)):
        if (named := names_file(Path(value))) is None:
            raise ConversionError(f"{value}: this data file has no line 'names = ...'")
        return named
    if isinstance(value, str | os.PathLike | bytes):
        return value if isinstance(value, bytes) else Path(value)
    if isinstance(value, Mapping) and value.keys() == set(range(len(value))):
        value = [value[index] for index in range(len(value))]
    names = list(value) if _is_list(value) else [None]
    if not all(isinstance(item, str | Integral) for item in names):
        raise _refusal(name, "a file, or a list of names", value)
    return tuple(map(str, names))


def _samples(value: object) -> Iterator[object]:
    if isinstance(value, str | os.PathLike):
        yield from _files_in(path) if (path := Path(value)).is_dir() else [path]
    elif isinstance(value, np.ndarray) and value.ndim > 1 and not is_picture(value):
        yield from value
    elif isinstance(value, bytes | Mapping | np.ndarray):
        yield value
    elif isinstance(value, Iterable):
        for item in sorted(value) if isinstance(value, set) else value:
            yield from [item] if isinstance(item, np.ndarray) else _samples(item)
    else:
        raise ConversionError(f"calibration takes paths or arrays, not {type(value).__name__}")


def is_picture(array: npt.NDArray[Any]) -> bool:
    return array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3


_SAMPLE_SUFFIXES = ".bmp .gif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp .npy .npz"


def _files_in(folder: Path) -> list[Path]:
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SAMPLE_SUFFIXES.split()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise ConversionError(f"{folder}: this folder holds no pictures to calibrate on")
    return found


_READERS: dict[str, Any] = {
    "input_shapes": _shapes,
    "outputs": _names,
    "blobs": _blobs,
    "stand_in_weights": _switch,
    "dialect": _dialects,
    "target": _choice(Target),
    "opset": _whole,
    "tune": _choice(Tune),
    "precision": _choice(Precision),
    "calibration": lambda _, value: tuple(_samples(value)),
    "nms": _settings(Nms, None),
    "layout": _choice(Layout),
    "max_detections": _whole,
    "preprocess": _settings(Preprocess, Preprocess(in_graph=False)),
    "labels": _labels,
}
