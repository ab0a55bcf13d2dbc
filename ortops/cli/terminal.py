"""Everything that the commands print. Names from a model stay plain text."""

import json
import logging
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import click

from ortops.errors import printable


def _shown(text: str, stream: TextIO) -> str:
    """Spell out what could steer the terminal, and what its encoding lacks."""
    encoding = stream.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(*lines: str) -> None:
    print(*(_shown(line, sys.stdout) for line in lines), sep="\n", flush=True)


def complain(kind: str, message: str) -> None:
    for line in message.split("\n"):
        print(f"{kind}: {_shown(line, sys.stderr)}", file=sys.stderr, flush=True)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def say_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()
) -> None:
    """Print rows under a header, with the columns named in `right` aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for title in header:
        grid.add_column(title, justify="right" if title in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_shown(str(cell), sys.stdout)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def shape(sizes: Iterable[object]) -> str:
    return "[" + ", ".join(str(size or "?") for size in sizes) + "]"


@contextmanager
def progress() -> Iterator[None]:
    """On a terminal, show a spinner with the latest step that the library has logged."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:

        class Steps(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                status.update(Text(_shown(record.getMessage(), sys.stderr)))

        log, steps = logging.getLogger("ortops"), Steps()
        log.setLevel(logging.INFO)
        log.addHandler(steps)
        try:
            yield
        finally:
            log.removeHandler(steps)


@contextmanager
def counter(things: str, total: int | None) -> Iterator[Callable[[], None]]:
    """On a terminal, show a bar. Call what this yields for each thing that is done."""
    if total == 1 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), things, TimeRemainingColumn()
    console = Console(stderr=True, soft_wrap=True)
    # Results scroll above the bar on a terminal, and must stay in a file that they are sent to.
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(things, total=total)
        yield lambda: bar.advance(task)
