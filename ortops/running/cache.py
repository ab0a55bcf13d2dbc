"""Tuned models under the user's cache folder.

An entry is a folder, named by its key. It appears and disappears by one rename, so processes need
no lock, and its index holds a checksum of everything in it. Whatever goes wrong is a miss.
"""

import contextlib
import copy
import functools
import hashlib
import importlib.util
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

import ortops
from ortops.core.files import File
from ortops.core.fingerprints import fingerprint
from ortops.errors import ConversionError

_INDEX = "index"
_OURS = re.compile(r"[0-9a-f]{64}|(?P<draft>draft-[0-9a-f]{16})")
_DEFAULT_LIMIT_MB = 5000
_ABANDONED_AFTER = 3600  # seconds, for a draft whose process was killed
_PACKAGES = ("onnxruntime", "onnx", "onnx_ir", "numpy")


class Key:
    """All that decides an entry: the files' content, any plain values, and the installed code."""

    def __init__(self, files: Iterable[File], *parts: object) -> None:
        self.files = list(files)
        self.paths = [file.path for file in self.files if file.path]
        self._stamps = list(map(_stamp, self.paths))
        self.name = fingerprint([list(map(checksum, self.files)), parts, _software()])
        # A definition names its side files relative to these.
        self.place = [os.getcwd(), *(str(path.absolute().parent) for path in self.paths)]

    def with_parts(self, *parts: object) -> "Key":
        """Return a narrower key, without reading the files again."""
        other = copy.copy(self)
        other.name = fingerprint([self.name, parts])
        return other

    @property
    def is_outdated(self) -> bool:
        """Whether a file has been written to since it was hashed."""
        return self._stamps != list(map(_stamp, self.paths))


@dataclass(frozen=True)
class Entry:
    folder: Path
    notes: dict[str, Any]


def folder() -> Path | None:
    """Where the entries lie, or None if the cache is switched off."""
    switch = os.environ.get("ORTOPS_CACHE", "").lower()
    if switch in ("0", "off", "false", "no"):
        return None
    if switch not in ("", "1", "on", "true", "yes"):
        raise ValueError(f"ORTOPS_CACHE must be on or off, not {switch!r}; see ORTOPS_CACHE_DIR")
    if own := os.environ.get("ORTOPS_CACHE_DIR"):
        return Path(own).absolute()
    import platformdirs

    return platformdirs.user_cache_path("ortops") / "models"


def limit() -> int:
    """The most bytes that the entries may take."""
    text = os.environ.get("ORTOPS_CACHE_MB") or str(_DEFAULT_LIMIT_MB)
    if not text.isdecimal():
        raise ValueError(f"ORTOPS_CACHE_MB must be a whole number of megabytes, not {text!r}")
    return int(text) * 10**6


def checksum(file: File) -> str:
    """Hash at the speed of memory, so that no start has to trust a file's date."""
    with file.open() as content:
        digest: Any = hashlib.file_digest(content, xxhash.xxh3_128)
    return str(digest.hexdigest())


def find(key: Key) -> Entry | None:
    if (root := folder()) is None:
        return None
    entry = root / key.name
    with contextlib.suppress(OSError, ConversionError):
        check, _, text = (entry / _INDEX).read_bytes().partition(b"\n")
        if check == xxhash.xxh3_128_hexdigest(text).encode():
            index = json.loads(text)
            moved = index["side_files"] and index["place"] != key.place
            if not moved and _match(entry, index["files"] | index["side_files"]):
                with contextlib.suppress(OSError):  # a read-only cache still serves
                    os.utime(entry)
                return Entry(entry, index["notes"])
    return None


def store(
    key: Key,
    write: Callable[[Path], object] = lambda folder: None,
    notes: Mapping[str, Any] | None = None,
    files_read: Iterable[File] = (),
) -> None:
    """Keep what `write` puts into a folder, and JSON notes. Without a cache it is not called.

    Those of `files_read` that are not in the key, such as a class tree, are checked at each use.
    """
    if (root := folder()) is None or not (room := limit()) or key.is_outdated:
        return
    draft = _new_draft(root)
    side_files = [file for file in files_read if file.path and file.path not in key.paths]
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)  # weights may be private
        draft.mkdir()
        write(draft)
        index = {
            "files": {path.name: checksum(File(path, "entry")) for path in draft.iterdir()},
            "side_files": {os.path.abspath(file.name): checksum(file) for file in side_files},
            "place": key.place,
            "notes": dict(notes or {}),
        }
        text = json.dumps(index).encode()
        (draft / _INDEX).write_bytes(xxhash.xxh3_128_hexdigest(text).encode() + b"\n" + text)
        if _size(draft) <= room:
            _remove(root / key.name)
            draft.rename(root / key.name)
        _evict(root, room)
    except (OSError, ConversionError):  # read-only, full, or another process was first
        pass
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _match(entry: Path, checksums: Mapping[str, str]) -> bool:
    return all(checksum(File(entry / name, "entry")) == own for name, own in checksums.items())


def _new_draft(root: Path) -> Path:
    return root / f"draft-{os.urandom(8).hex()}"


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in entry.iterdir())


def _remove(entry: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(entry.rename(_new_draft(entry.parent)))


def _evict(root: Path, room: int) -> None:
    """Remove the entries used longest ago, until the rest fit. Other files are not ours."""
    entries = []
    for path in root.iterdir():
        with contextlib.suppress(OSError):  # another process may be evicting too
            if (ours := _OURS.fullmatch(path.name)) and not ours["draft"]:
                entries.append(((path / _INDEX).exists(), path.stat().st_mtime, _size(path), path))
            elif ours and time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                _remove(path)
    for indexed, _, size, path in sorted(entries, reverse=True):
        if indexed and (room := room - size) < 0:
            _remove(path)


def _stamp(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.cache
def _software() -> str:
    """Versions, without importing anything. Our own sources count, for editable installs."""
    specs = map(importlib.util.find_spec, (*_PACKAGES, "ortops.converter", "ortops.kernels"))
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    homes = [Path(ortops.__file__).parent, *(path.parent for path in origins[-2:])]
    sources = [
        os.path.join(parent, name)
        for home in homes
        for parent, _, names in os.walk(home)
        for name in names
        if name.endswith(".py")
    ]
    import onnxruntime

    stamps = [*map(_stamp, origins), *map(_stamp, sorted(sources))]
    return f"{ortops.__version__} {onnxruntime.__version__} {stamps}"
