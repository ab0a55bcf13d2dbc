"""Open a model's files, tell which is which, and recognise what is not a model at all."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from ortops.errors import ConversionError

Source: TypeAlias = str | os.PathLike[str] | bytes
Framework: TypeAlias = Literal["caffe", "darknet"]

TEXT_BYTES = 8 * 2**20  # the limit for a definition, labels or a tree

_UNPACK = "unpack it and give the file inside"
_IMPOSTORS = {
    rb"\Z": "is empty; download or copy it again",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--|meta|script)": (
        "is a web page; download the raw file that the page links to"
    ),
    rb"version https://git-lfs": "is a Git LFS pointer; run 'git lfs pull' to get the real file",
    rb"(?s)PK\x03\x04(?!.{26}[^/]*/data\.pkl)": f"is a zip archive; {_UNPACK}",  # not PyTorch's
    rb"\x1f\x8b\x08": f"is a gzip archive; {_UNPACK}",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": f"is an archive; {_UNPACK}",
    rb"(?s).{257}ustar": f"is a tar archive; {_UNPACK}",
    rb"\xff\xd8\xff|\x89PNG": "is a picture",
}
_WIDE_TEXT = rb"\xff\xfe|\0{0,2}\xfe\xff|\0{0,3}([\t-~]\0{1,3}){4}"  # UTF-16 or UTF-32
_CAFFEMODEL = "a .caffemodel"
_OPENING = re.compile(r"(?:\s|[#;].*)*+(?:(?P<darknet>\[)|(?P<caffe>[A-Za-z_]\w*\s*[:{<]))")


def decode(data: bytes) -> str:
    """Read bytes as UTF-8. Stray bytes are spelled out, so names match across files."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "backslashreplace").read()


@dataclass
class File:
    """A path or a file's content, with the name that messages call it by."""

    source: Source
    role: str

    @cached_property
    def path(self) -> Path | None:
        return None if isinstance(self.source, bytes | bytearray) else Path(self.source)

    @cached_property
    def name(self) -> str:
        return str(self.path or f"<{self.role}>")

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        if isinstance(self.source, bytes | bytearray):
            yield io.BytesIO(self.source)
            return
        try:
            if not os.path.isfile(self.source) and os.path.exists(self.source):
                raise ConversionError(f"{self.name}: it is not a regular file")
            with open(self.source, "rb") as file:
                yield file
        except OSError as error:
            raise ConversionError(f"{self.name}: cannot read it: {error.strerror}") from error

    def read(self, count: int | None = None, start: int = 0) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(count)

    @cached_property
    def size(self) -> int:
        with self.open() as file:
            return file.seek(0, os.SEEK_END)

    @cached_property
    def _sha256(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def digest(self) -> dict[str, str | int]:
        return {"sha256": self._sha256, "bytes": self.size}

    def text(self, *, strict: bool = False) -> str:
        """`strict` is for text that people will read, where a stray byte is a wrong name."""
        if self.size > TEXT_BYTES:
            limit = TEXT_BYTES >> 20
            raise ConversionError(f"{self.name}: it is larger than the limit of {limit} MiB")
        data = self.read()
        if b"\0" in data or (strict and data.decode(errors="ignore").encode() != data):
            raise ConversionError(f"{self.name}: it is not UTF-8 text; save it as UTF-8")
        return decode(data)

    def check_genuine(self) -> None:
        head = self.read(512)
        for pattern, verdict in _IMPOSTORS.items():
            if re.match(pattern, head):
                raise ConversionError(f"{self.name}: the {self.role} file {verdict}")

    @cached_property
    def framework(self) -> Framework | None:
        """The framework whose definitions start like this file."""
        if b"\0" in self.read(4096):
            return None
        opening = _OPENING.match(decode(self.read(TEXT_BYTES)))
        return None if not opening else "darknet" if opening["darknet"] else "caffe"


def _as_file(source: Source | File, role: str) -> File:
    if isinstance(source, File):
        source.role = role
        return source
    if not isinstance(source, str | os.PathLike | bytes | bytearray):
        raise TypeError(f"a model's file is a path or bytes, not {type(source).__name__}")
    return File(source, role)


def is_caffemodel(file: File) -> bool:
    return not file.framework and _weights_kind(file) == _CAFFEMODEL


def _weights_kind(file: File) -> str | None:
    head = file.read(512)
    if re.match(rb"(?s)(..\0\0){3}", head) and not re.match(_WIDE_TEXT, head):
        return "a Darknet weights file"
    if head.startswith(b"\x89HDF"):
        return "an HDF5 file, which holds weights alone"
    # After the net's name comes a layer, an input, or another of the net's few fields.
    start = 2 + head[1] if re.match(rb"\n[\0-\x7f]", head) else 0
    is_binary = re.search(rb"[\0-\x08\x0e-\x1f]", head) and not re.match(_WIDE_TEXT, head)
    known = re.match(rb"\xa2\x06|[\x12\x1a\x20\x28\x32\x38\x42]", head[start:])
    return _CAFFEMODEL if is_binary and known else None


def open_pair(first: Source | File, second: Source | File | None) -> tuple[File, File | None]:
    """Return the definition and the weights, in whichever order they came.

    A .caffemodel alone is returned as the definition, since it holds its layers.
    """
    definition = _as_file(first, "definition")
    weights = None if second is None else _as_file(second, "weights")
    if weights and not definition.framework and (weights.framework or _weights_kind(definition)):
        definition, weights = _as_file(weights, "definition"), _as_file(definition, "weights")
    definition.check_genuine()
    if not definition.framework:
        kind = _weights_kind(definition)
        if kind == _CAFFEMODEL and weights is None:
            return _as_file(definition, "weights"), None
        if kind:
            raise ConversionError(f"{definition.name}: it is {kind}; give its definition too")
        if re.match(_WIDE_TEXT, definition.read(16)) or b"\0" not in definition.read(4096):
            definition.text()
        raise ConversionError(
            f"{definition.name}: it is neither a Caffe .prototxt nor a Darknet .cfg definition"
        )
    if weights:
        weights.check_genuine()
    return definition, weights
