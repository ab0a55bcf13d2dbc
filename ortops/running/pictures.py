"""Pictures as callers give them: files, folders, PIL images and arrays."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from PIL import Image

from ortops.core.pictures import Pixels, pixels_of, read_picture
from ortops.kernels.machine import core_count

Picture: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | npt.NDArray[Any]
Item = TypeVar("Item")
Made = TypeVar("Made")

_FILES = (str, os.PathLike, bytes, Image.Image)
_PICTURE_SUFFIXES = ".avif .bmp .gif .jfif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp"
_VIDEO_SUFFIXES = ".3gp .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv"


def is_picture(value: object) -> bool:
    """Whether this is one picture, and not several."""
    if isinstance(value, np.ndarray):
        return value.ndim != 4 and value.dtype != object
    return isinstance(value, _FILES) or not isinstance(value, Iterable)


def to_pixels(picture: Picture) -> Pixels:
    """Return [height, width, 3]. An array may be grey, or have alpha, which is dropped."""
    if not isinstance(picture, np.ndarray):
        if isinstance(picture, Image.Image):
            return pixels_of(picture)
        if isinstance(picture, str | os.PathLike | bytes):
            return read_picture(picture)
        kind = type(picture).__name__
        raise TypeError(f"a picture is a path, bytes, a PIL image or a uint8 array, not {kind}")
    channels = 1 if picture.ndim == 2 else picture.shape[2] if picture.ndim == 3 else 0
    if picture.dtype != np.uint8 or channels not in (1, 3, 4) or not picture.size:
        raise ValueError(
            "a picture's array is uint8 [height, width, 3], "
            f"not {picture.dtype} {list(picture.shape)}"
        )
    if channels == 1:
        return np.repeat(np.atleast_3d(picture), 3, axis=2)
    return picture if channels == 3 else picture[..., :3]


def all_to_pixels(pictures: Sequence[Picture]) -> list[Pixels]:
    """Files are decoded side by side. A PIL image is not, since it may be in the list twice."""
    if len(pictures) == 1 or any(isinstance(x, np.ndarray | Image.Image) for x in pictures):
        return list(map(to_pixels, pictures))
    return [reading.result() for reading in read_ahead(to_pixels, pictures, len(pictures))]


def snapshot(picture: Picture) -> Picture:
    return picture.copy() if isinstance(picture, np.ndarray | Image.Image) else picture


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES.split()


def files_in(folder: Path, apart_from: Path | None = None) -> list[Path]:
    """List the pictures and videos at any depth, without hidden ones and those in one folder."""
    suffixes = {*_PICTURE_SUFFIXES.split(), *_VIDEO_SUFFIXES.split()}
    left_out = apart_from and os.path.realpath(apart_from)

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) != left_out
        )
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    if not found:
        raise ValueError(f"{folder}: this folder holds no pictures or videos")
    return found


def read_ahead(
    read: Callable[[Item], Made], items: Iterable[Item], count: int
) -> Iterator[Future[Made]]:
    """Decode on other threads, `count` items ahead: a GPU is faster than a JPEG decoder."""
    with ThreadPoolExecutor(min(count, core_count())) as pool:
        waiting: deque[Future[Made]] = deque()
        for item in items:
            waiting.append(pool.submit(read, item))
            if len(waiting) > count:
                yield waiting.popleft()
        yield from waiting
