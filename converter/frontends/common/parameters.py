"""Fill a function's keyword arguments from a layer's fields, as its annotations direct."""

from __future__ import annotations

import inspect
import types
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from ortops.converter.frontends.common.records import Entry, Fields, Record
from ortops.errors import suggestion


def at_least(lowest: float) -> Callable[[float], None]:
    def check(value: float) -> None:
        if value < lowest:
            raise ValueError(f"it must be at least {lowest}, not {value}")

    return check


def one_of(words: Collection[str]) -> Callable[[str], None]:
    def check(word: str) -> None:
        if word not in words:
            raise ValueError(f"{word!r} is unknown.{suggestion(word, words)}")

    return check


def _switched_off(value: bool) -> None:
    if value:
        raise ValueError("it changes the result and is not supported")


Count = Annotated[int, at_least(1)]
Amount = Annotated[int, at_least(0)]
Positive = Annotated[float, at_least(1e-30)]
Unsupported = Annotated[bool, _switched_off]


class Keyword(NamedTuple):
    annotation: Any
    required: bool


@cache
def keywords(function: Callable[..., Any]) -> dict[str, Keyword]:
    """Return the fields that a lowering function or a message class declares."""
    return {
        name: Keyword(_kind(parameter), parameter.default is parameter.empty)
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY or inspect.isclass(function)
    }


def _kind(parameter: inspect.Parameter) -> Any:
    """A plugin's `size=3` needs no annotation."""
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    return Any if parameter.default in (None, parameter.empty) else type(parameter.default)


class Binder(ABC):
    """Reads the fields of one layer, and collects every problem instead of stopping at one."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.doubts: list[str] = []  # what the framework ignores, though some fork may not

    @abstractmethod
    def single(self, key: str, entries: list[Entry]) -> Entry:
        """Pick the value of a field that takes one."""

    @abstractmethod
    def items(self, kind: Any, entries: list[Entry]) -> list[Entry]:
        """List the values of a field that takes several."""

    @abstractmethod
    def scalar(self, kind: Any, entry: Entry) -> Any:
        """Read one value as `kind`, or raise ValueError."""

    @abstractmethod
    def unknown(self, key: str, line: int, hint: str) -> None:
        """Report a field that nothing reads."""

    def bind(
        self, function: Callable[..., Any], fields: Fields, ignored: Collection[str] = ()
    ) -> dict[str, Any]:
        declared = keywords(function)
        if "fields" in declared:  # a class holds the fields that several layers share
            shared = declared["fields"].annotation
            values = self.bind(shared, fields, ignored)
            return {} if self.problems else {"fields": shared(**values)}
        arguments = {}
        for key, entries in fields.items():
            if key in ignored:
                continue
            annotation = declared[key].annotation if key in declared else _other_fields(function)
            if annotation is None:
                self.unknown(key, entries[0].line, suggestion(key, [*declared, *ignored]))
                continue
            try:
                arguments[key] = self.read(key, annotation, entries)
            except ValueError as error:
                self.problems.append(self.record.says(f"{key}: {error}", entries[0].line))
        for key, keyword in declared.items():
            if keyword.required and key not in fields:
                self.problems.append(self.record.says(f"{key} is missing"))
        return arguments

    def read(self, key: str, annotation: Any, entries: list[Entry]) -> Any:
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (typing.Union, types.UnionType):  # X | None
            return self.read(key, arguments[0], entries)
        if origin in (Sequence, list) or annotation in (list, tuple):
            kind = arguments[0] if arguments else Any
            return [self.read(key, kind, [item]) for item in self.items(kind, entries)]
        if origin is Annotated:
            value = self.read(key, arguments[0], entries)
            for check in arguments[1:]:
                check(value)
            return value
        if origin is Literal:
            return self.read(key, Annotated[str, one_of(arguments)], entries)
        if annotation is Any and len(entries) > 1:
            return self.read(key, list, entries)
        return self.scalar(annotation, self.single(key, entries))


@cache
def _other_fields(function: Callable[..., Any]) -> Any:
    """A function with **keywords takes any field, read as whatever it looks like."""
    parameters = inspect.signature(function).parameters.values()
    return Any if any(p.kind is p.VAR_KEYWORD for p in parameters) else None
