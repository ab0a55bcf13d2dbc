"""A definition once it is read: layers, their fields as written, and the blobs that join them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias


class Entry(NamedTuple):
    """One value of a field: its text, or the fields of a nested message."""

    value: str | Fields
    line: int


Fields: TypeAlias = dict[str, list[Entry]]


@dataclass(eq=False)
class Blob:
    """One tensor of the net. A name that is rewritten in place stands for several."""

    name: str
    producer: Record | None = None


@dataclass(eq=False)
class Record:
    """One layer of a definition."""

    type: str
    name: str
    file: str
    line: int
    fields: Fields
    inputs: list[Blob] = field(default_factory=list)
    outputs: list[Blob] = field(default_factory=list)
    # Reported only if the layer is needed, so that a cut can leave a broken layer out.
    problems: list[str] = field(default_factory=list)

    def says(self, text: str, line: int | None = None) -> str:
        """Put the layer's place in front of a message."""
        return f"{self.file}:{line or self.line}: layer {self.name!r} ({self.type}): {text}"

    def values(self, key: str) -> list[str]:
        """Return a field's values as written, from whichever block holds it."""
        return [entry.value for entry in _entries(self.fields, key) if isinstance(entry.value, str)]

    def has(self, *keys: str) -> bool:
        return any(_entries(self.fields, key) for key in keys)


def _entries(fields: Fields, key: str) -> list[Entry]:
    blocks = (e.value for entries in fields.values() for e in entries if isinstance(e.value, dict))
    return fields.get(key, []) + [entry for block in blocks for entry in _entries(block, key)]
