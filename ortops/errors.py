"""What ortops says when it refuses a model or doubts one."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return a sentence that offers the nearest known spellings, or nothing."""
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower()[:200], spellings, n=3, cutoff=likeness)
    return f" Did you mean {' or '.join(repr(spellings[n]) for n in nearest)}?" if nearest else ""


class ConversionError(ValueError):
    """A model was refused. The message has one line for each cause."""

    def __init__(self, *causes: str) -> None:
        super().__init__(*(printable(cause) for cause in causes))

    def __str__(self) -> str:
        return "\n".join(self.args)


class ConversionWarning(UserWarning):
    """A model was converted, but something in it deserves a look."""


class DeviceError(RuntimeError):
    """A device that was asked for cannot be used. The message says what to install."""
