"""Parse a .cfg and read its values, quirks included, as Darknet does."""

import re
from collections.abc import Sequence
from typing import Any

from ortops.converter import limits
from ortops.converter.frontends.common.parameters import Binder
from ortops.converter.frontends.common.records import Entry, Fields, Record
from ortops.errors import ConversionError

_LINE = re.compile(r"^[^\n#;].*", re.MULTILINE)
_HEADER = re.compile(r"\[([^\]]*)\]([#;].*)?")
_NUMBERS = {
    int: re.compile(r"[+-]?[0-9]{1,10}(?![0-9])"),
    float: re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"),
}
# Darknet falls back to these for a word that it does not know, so a comment cannot alter them.
_FALLBACK_WORDS = ("relu", "default", "center")
# What forks call the settings that change a layer's result, often without changing its weights.
_FORKS_KEYS = re.compile(
    r"(?i)stride|kernel|k_?size|size_?[hwxyl]|pad|dilat|slope|eps$|epsilon|quant|weight_from"
    r"|^(scale_?xy|mode|bilinear|groups?|ceil_?mode|align_corners)$"
)


def parse(text: str, file: str) -> list[Record]:
    """Return the sections, with their types as written."""
    text = re.sub(r"[^\S\n]+", "", text)
    limits.check_layer_count(file, text.count("\n["))
    sections: list[Record] = []
    fields: Fields = {}
    line, position = 1, 0
    for match in _LINE.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        if header := _HEADER.fullmatch(match[0]):
            sections.append(Record(header[1], header[1], file, line, fields := {}))
        elif match[0].startswith("["):
            raise ConversionError(f"{file}:{line}: {match[0][:40]!r} is not a [section] header")
        else:
            key, _, value = match[0].partition("=")
            # Darknet ignores a key without a value, so file it under a name that nothing reads.
            fields.setdefault(key if value else f"{key}=", []).append(Entry(value, line))
    return sections


def referenced(earlier: Sequence[Record], reference: int) -> Record:
    """Resolve a layer's reference to an earlier one: negative counts back, else from the start."""
    if not -len(earlier) <= reference < len(earlier):
        raise ConversionError(
            f"{reference} is out of range: it must name one of the {len(earlier)} earlier layers"
        )
    return earlier[reference]


def number(record: Record, key: str, default: int) -> int:
    """Look at a whole number. A bad one is reported when the layer's fields are read."""
    try:
        return int(DarknetBinder(record).read(key, int, record.fields[key]))
    except (KeyError, ValueError):
        return default


def word(record: Record, key: str) -> str:
    """Look at a value as it is written, without a comment."""
    return _split_comment(record.fields[key][0])[0] if key in record.fields else ""


def _split_comment(entry: Entry) -> tuple[str, str]:
    value, *comment = re.split("[#;]", str(entry.value), maxsplit=1)
    return value, "#" + comment[0] if comment else ""


class DarknetBinder(Binder):
    def single(self, key: str, entries: list[Entry]) -> Entry:
        for later in entries[1:10]:
            if later.value != entries[0].value:
                text = f"{key} is given again here; Darknet takes the first"
                self.warnings.append(self.record.says(text, later.line))
        return entries[0]

    def items(self, kind: Any, entries: list[Entry]) -> list[Entry]:
        value, comment = _split_comment(entry := self.single("a list", entries))
        if kind is float:  # anchors: Darknet stops reading once it has enough
            return [Entry(item, entry.line) for item in value.rstrip(",").split(",")]
        if "," in comment:
            raise ValueError(
                "Darknet reads a comma in the comment as another entry; "
                "move the comment to a line of its own"
            )
        if value.endswith(","):
            text = "Darknet reads a trailing comma as one more entry, 0"
            self.warnings.append(self.record.says(text, entry.line))
        return [Entry(item or "0", entry.line) for item in value.split(",")]

    def unknown(self, key: str, line: int, hint: str) -> None:
        is_familiar = key.endswith("=") or (key == "pad" and "pool" in self.record.type)
        is_familiar |= key.startswith("group") and word(self.record, key) == "1"
        if self.record.inputs and _FORKS_KEYS.search(key) and not is_familiar:
            text = f"Darknet ignores the key {key[:80]!r} here, but a fork may compute by it"
            self.doubts.append(self.record.says(text, line))
        else:
            text = f"Darknet ignores the key {key[:80]!r} here, and so does ortops.{hint}"
            self.warnings.append(self.record.says(text, line))

    def scalar(self, kind: Any, entry: Entry) -> Any:
        value, comment = _split_comment(entry)
        if kind is Any:
            kind = next((k for k, form in _NUMBERS.items() if form.fullmatch(value)), str)
        if kind is str:
            if comment and value not in _FALLBACK_WORDS:
                raise ValueError(
                    f"Darknet reads the comment as part of {value!r} and so uses something else; "
                    "write the value that the net was trained with, without a comment"
                )
            return value
        number = _NUMBERS[float if kind is float else int].match(value)
        if not number:
            raise ValueError(f"{value[:40]!r} is not a number in range")
        if value[number.end() :].strip(".0f"):
            text = f"Darknet reads {value[:40]!r} as {number[0]}"
            is_list = len(set(value.rstrip(",").split(","))) > 1 and kind is not float
            notes = self.doubts if is_list and self.record.inputs else self.warnings
            notes.append(self.record.says(text, entry.line))
        return float(number[0]) if kind is float else kind(int(number[0]))
