"""Parse protobuf's text format without a schema, since every fork adds fields."""

import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from google.protobuf import text_encoding

from ortops.converter import limits
from ortops.converter.frontends.common.records import Entry, Fields
from ortops.core.files import decode
from ortops.errors import ConversionError

# protobuf's own tokenizer takes several times as long.
_PROSE = r"""\#.*|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""  # comments and strings
_TOKEN = re.compile(rf"\n\s*|{_PROSE}|[\w.+-]+|\S")
_CLOSERS = {"{": "}", "<": ">"}


def parse(text: str, file: str) -> Fields:
    _check_limits(re.sub(_PROSE, "", text).encode(), file)
    return _Parser(text, file).message("")


def _check_limits(bare: bytes, file: str) -> None:
    """Count blocks by their brackets alone, which is far quicker than parsing them."""
    codes = np.frombuffer(bare, np.uint8)
    places = np.flatnonzero(np.isin(codes, list(b"{<>}")))
    steps = np.where(np.isin(codes[places], list(b"{<")), 1, -1)
    depths = steps.cumsum()
    if (deep := places[depths > limits.NESTING]).size:
        line = bare.count(b"\n", 0, deep[0]) + 1
        raise ConversionError(
            f"{file}:{line}: blocks nest deeper than the limit of {limits.NESTING}"
        )
    limits.check_layer_count(file, int(np.sum((steps == 1) & (depths == 1))))


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token[0] == "\n":
            line += token.count("\n")
        elif token[0] != "#":
            yield token, line


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self.file, self.tokens, self.line = file, _tokens(text), 1
        self.token = ""
        self.advance()

    def advance(self) -> str:
        passed = self.token
        self.token, self.line = next(self.tokens, ("", self.line))
        return passed

    def skip(self, token: str) -> bool:
        return self.token == token and bool(self.advance())

    def fail(self, expected: str) -> NoReturn:
        found = repr(self.token[:40]) if self.token else "the end of the file"
        hint = ". If it is a template, fill in its values first" * self.token.startswith(("$", "%"))
        raise ConversionError(f"{self.file}:{self.line}: expected {expected}, found {found}{hint}")

    def message(self, closer: str) -> Fields:
        fields: Fields = {}
        opened = self.line
        while self.token != closer:
            if not self.token.isidentifier():
                closing = f" or the {closer!r} that closes the block at line {opened}"
                self.fail("a field name" + (closing if closer else ""))
            entries = fields.setdefault(key := self.advance(), [])
            if not self.skip(":") and self.token not in ("{", "<", "["):
                self.fail(f"':' or '{{' after {key[:40]!r}")
            if self.skip("["):
                while not self.skip("]"):
                    entries.append(self.value())
                    if self.token != "]" and not self.skip(","):
                        self.fail("',' or ']'")
                if not entries:
                    del fields[key]
            else:
                entries.append(self.value())
            if self.token in (",", ";"):
                self.advance()
        self.advance()
        return fields

    def value(self) -> Entry:
        line = self.line
        if self.token in _CLOSERS:
            return Entry(self.message(_CLOSERS[self.advance()]), line)
        if self.token[:1] in ("'", '"'):
            return Entry(self.string(), line)
        if not self.token or not (self.token[0].isalnum() or self.token[0] in "+-._"):
            self.fail("a value")
        sign = self.advance() if self.token == "-" else ""
        return Entry(sign + self.advance(), line)

    def string(self) -> str:
        pieces = []
        while self.token[:1] in ("'", '"'):
            if len(self.token) == 1:
                self.fail("a string that ends on its line")
            piece = self.token[1:-1]
            try:
                pieces.append(decode(text_encoding.CUnescape(piece)) if "\\" in piece else piece)
            except ValueError:  # not an escape after all, as in a Windows path
                pieces.append(piece)
            self.advance()
        return "".join(pieces)
