"""Class names: from a list, a file of one name a line, or SSD's label map."""

import re
import warnings

from ortops.converter.conversion import Conversion
from ortops.core.files import File
from ortops.core.metadata import Decoding
from ortops.core.options import Options
from ortops.errors import ConversionError, ConversionWarning

_BACKGROUND = re.compile(r"(?i)_*(back_?ground|bg|none_of_the_above|\?\?\?)_*")


def add_labels(conversion: Conversion, options: Options) -> None:
    if options.labels is None:
        return
    if isinstance(options.labels, tuple):
        origin, names = "labels", list(options.labels)
    else:
        conversion.files.append(file := File(options.labels, "labels"))
        origin, names = file.name, _names_in(file)
    classes = conversion.decoding.classes
    conversion.labels = names = _in_class_order(names, conversion.decoding)
    if classes is None or len(names) == classes:
        return
    counts = f"{origin}: it names {len(names)} classes, but the model has {classes}"
    # Darknet's ImageNet list goes on far past the classes of its classifiers.
    classifier = (conversion.framework, conversion.decoding.task) == ("darknet", "classification")
    if not classifier or len(names) < 2 * classes:
        raise ConversionError(counts)
    warnings.warn(ConversionWarning(f"{counts}; the first are used"), stacklevel=2)
    conversion.labels = names[:classes]


def _in_class_order(names: list[str], decoding: Decoding) -> list[str]:
    """A list may leave the background out, or have it at another place than the model does."""
    classes, place = decoding.classes, decoding.background
    if classes is None or (len(names) == classes and place is None):
        return names
    backgrounds = [name for name in names if _BACKGROUND.fullmatch(name)]
    things = [name for name in names if name and name not in backgrounds[:1]]
    if len(things) == classes - (place is not None):  # any blank lines were only spacing
        at = place or 0
        return (
            things
            if place is None
            else [*things[:at], *(backgrounds or ["background"])[:1], *things[at:]]
        )
    filled = [name for name in names if name]
    return filled if len(filled) == classes else names


def _names_in(file: File) -> list[str]:
    file.check_genuine()
    content = file.text(strict=True)
    if not re.search(r"^[ \t]*item\s*\{", content, re.MULTILINE):
        return [line.strip() for line in content.rstrip().split("\n")]
    from ortops.converter.frontends.caffe import prototxt
    from ortops.converter.frontends.caffe.syntax import blocks, text

    items = blocks(prototxt.parse(content, file.name), "item")
    names = {text(i, "label"): text(i, "display_name") or text(i, "name") for i in items}
    first = 0 if "0" in names else 1
    if names.keys() != {str(first + index) for index in range(len(items))}:
        raise ConversionError(f"{file.name}: its labels must count up from 0 or 1, without gaps")
    return [names[str(first + index)] for index in range(len(items))]
