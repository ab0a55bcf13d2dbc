"""Read and write video files, with PyAV."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from ortops.core.pictures import Pixels

try:
    import av
except ImportError as error:
    raise ImportError("video needs PyAV: pip install av", name="av") from error

_TICK = Fraction(1, 60_000)  # of written time stamps; MPEG-4 takes none that is finer
_USUAL_RATE = Fraction(25)


@dataclass(frozen=True)
class Frame:
    index: int
    time: float  # in seconds from the first frame
    pixels: Pixels


class Video:
    """The frames of a file's first video stream, upright."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # A playlist under a video's name must not make us fetch what it lists.
            self._container = av.open(f"file:{path}", options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            raise ValueError(f"{path}: cannot read the video: {error.strerror}") from error
        if not self._container.streams.video:
            self._container.close()
            raise ValueError(f"{path}: it holds no video")
        self._stream = self._container.streams.video[0]
        rate = self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)  # PyAV has a type of its own
        self.length = self._stream.frames or None  # not every format tells

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        start = None
        try:
            for index, frame in enumerate(self._container.decode(self._stream)):
                time = float(index / self.rate) if frame.time is None else frame.time
                start = time if start is None else start
                pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Frame(index, time - start, np.ascontiguousarray(pixels, np.uint8))
        except av.FFmpegError as error:
            raise ValueError(f"{self.path}: the video is damaged: {error.strerror}") from error


def write_video(path: Path, pictures: Iterable[tuple[float, Image.Image]], rate: Fraction) -> None:
    """Write pictures at their times, in the format that the name asks for."""
    try:
        _encode(path, pictures, rate)
    except av.FFmpegError as error:
        raise OSError(error.errno, f"cannot write the video: {error.strerror}") from error


def _encode(path: Path, pictures: Iterable[tuple[float, Image.Image]], rate: Fraction) -> None:
    with av.open(f"file:{path}", "w") as container:
        stream: Any = None
        tick = -1
        for time, picture in pictures:
            # The usual colour format needs even sizes.
            even = picture.crop(
                (0, 0, picture.width + picture.width % 2, picture.height + picture.height % 2)
            )
            if stream is None:
                stream = container.add_stream(container.default_video_codec, rate)
                codec = stream.codec_context
                codec.width, codec.height, codec.pix_fmt = *even.size, "yuv420p"
                if container.format.name in ("mp4", "mov", "matroska", "webm"):
                    codec.time_base = _TICK  # these can hold a varying rate
                else:
                    codec.time_base = 1 / rate
                if "264" not in codec.name:  # whose own default is good
                    codec.bit_rate = int(even.width * even.height * rate / 4)
            frame = av.VideoFrame.from_ndarray(np.asarray(even), format="rgb24")
            frame.time_base = unit = stream.codec_context.time_base
            frame.pts = tick = max(tick + 1, round(time / unit))
            container.mux(stream.encode(frame))
        if stream is None:
            raise ValueError("the video has no frames")
        container.mux(stream.encode())
