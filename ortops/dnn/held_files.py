"""A model's files as they were when the program read them: it may change them straight after."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import xxhash

from ortops.core.files import File, Source


class HeldFile(File):
    def __init__(self, source: Source, role: str) -> None:
        super().__init__(source, role)
        with super().open() as file:
            self._content = file.read()
        self.checksum = xxhash.xxh3_128_hexdigest(self._content)

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        yield io.BytesIO(self._content)
