"""Everything that the commands print. Names from a model stay plain text."""

import json
import logging
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from ortops.errors import printable


def say(text: str) -> None:
    click.echo(printable(text))


def complain(kind: str, message: str) -> None:
    for line in message.split("\n"):
        click.echo(f"{kind}: {printable(line)}", err=True)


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
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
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
                status.update(Text(printable(record.getMessage())))

        log, steps = logging.getLogger("ortops"), Steps()
        log.setLevel(logging.INFO)
        log.addHandler(steps)
        try:
            yield
        finally:
            log.removeHandler(steps)
