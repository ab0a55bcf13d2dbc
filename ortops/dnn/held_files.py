"""A model's files as they were when the program read them: it may delete them straight after."""

import io
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import xxhash

from ortops.core.files import File, Source
from ortops.errors import ConversionError
from ortops.running import cache

LARGE = 16 << 20  # bytes


class HeldFile(File):
    """A small file is copied. A large one is kept open, which on Windows would lock it."""

    def __init__(self, source: Source, role: str) -> None:
        super().__init__(source, role)
        with super().open() as file:
            self._content: bytes | None = source if isinstance(source, bytes) else None
            if self.path and os.name == "posix" and os.fstat(file.fileno()).st_size > LARGE:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
                self._place, self._stamp = self.path.absolute(), _stamp(self._descriptor)
            elif self.path:
                self._content = file.read()
        content = self._content  # hashing it as a file would copy it
        self.checksum = xxhash.xxh3_128_hexdigest(content) if content else cache.checksum(self)

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        if self._content is None:
            if _stamp(self._descriptor) != self._stamp:
                raise ConversionError(
                    f"{self.name}: it has been overwritten since the net was read; read it again"
                )
            if _stamp(self._place) == self._stamp:
                with self._place.open("rb") as file:
                    yield file
                return
            with open(self._descriptor, "rb", closefd=False) as file:
                file.seek(0)
                self._content = file.read()
        yield io.BytesIO(self._content)


def _stamp(file: int | os.PathLike[str]) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
