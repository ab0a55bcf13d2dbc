"""Class names: from a list, a file of one name a line, or SSD's label map."""

import re
import warnings

from ortops.converter.conversion import Conversion
from ortops.converter.frontends.caffe import prototxt
from ortops.converter.frontends.caffe.syntax import blocks, text
from ortops.core.files import File
from ortops.core.metadata import Decoding
from ortops.core.options import Options
from ortops.errors import ConversionError, ConversionWarning


def add_labels(conversion: Conversion, options: Options) -> None:
    if isinstance(options.labels, tuple):
        conversion.labels = _fitted(list(options.labels), "labels", conversion.decoding)
    elif options.labels is not None:
        conversion.files.append(file := File(options.labels, "labels"))
        conversion.labels = _fitted(_names_in(file), file.name, conversion.decoding)


def _fitted(names: list[str], origin: str, decoding: Decoding) -> list[str]:
    """Return one name for each class of the model. A list may leave the background out."""
    classes, background = decoding.classes, decoding.background
    if classes is None:
        return names
    if sum(map(bool, names)) in (classes, classes - (background is not None)):
        names = [name for name in names if name]  # the blank lines were only spacing
    if background is not None and len(names) == classes - 1 and names[:1] != ["background"]:
        names.insert(background, "background")
    counts = f"{origin}: it names {len(names)} classes, but the model has {classes}"
    if len(names) < classes:
        raise ConversionError(counts)
    if len(names) > classes:  # Darknet's ImageNet list is longer than its models need
        warnings.warn(ConversionWarning(f"{counts}; the first are used"), stacklevel=2)
    return names[:classes]


def _names_in(file: File) -> list[str]:
    file.check_genuine()
    content = file.text()
    if not re.search(r"^[ \t]*item\s*\{", content, re.MULTILINE):
        return [line.strip() for line in content.rstrip().split("\n")]
    items = blocks(prototxt.parse(content, file.name), "item")
    names = {text(i, "label"): text(i, "display_name") or text(i, "name") for i in items}
    first = 0 if "0" in names else 1
    if names.keys() != {str(first + index) for index in range(len(items))}:
        raise ConversionError(f"{file.name}: its labels must count up from 0 or 1, without gaps")
    return [names[str(first + index)] for index in range(len(items))]
