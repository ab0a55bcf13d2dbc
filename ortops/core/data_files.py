"""Darknet's .data file, of which only the class names matter here."""

from pathlib import Path, PureWindowsPath

from ortops.core.files import File
from ortops.errors import ConversionError


def is_data_file(path: Path) -> bool:
    return path.suffix.lower() == ".data" and not path.is_dir()


def names_file(path: Path) -> Path | None:
    """Return the file of class names that a .data file points to, if it does."""
    (file := File(path, "data")).check_genuine()
    pairs = (line.partition("=") for line in file.text().splitlines())
    values = {key.strip(): value.strip() for key, _, value in reversed(list(pairs))}
    if not (name := values.get("names") or values.get("labels")):
        return None
    # Darknet looks from the working folder, often the one above. Or both files have moved since.
    given, folders = Path(PureWindowsPath(name).as_posix()), [Path.cwd(), path.resolve().parent]
    places = [*(f / given for f in (*folders, folders[1].parent)), folders[1] / given.name]
    for place in (place.resolve() for place in places if place.is_file()):
        # The names go into the model, so a stranger's .data file may not pick just any file.
        if place.suffix in (".names", ".list") or any(map(place.is_relative_to, folders)):
            return place
    raise ConversionError(
        f"{path}: this data file names {name[:200]}, which must be a .names file, or lie under its "
        "folder or the working directory; give the names as labels= (--labels)"
    )
