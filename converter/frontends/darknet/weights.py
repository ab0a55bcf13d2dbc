"""Read a .weights file: a header, then bare floats in layer order."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.weights import Default, Supplied, Weights, blank, fit
from ortops.converter.frontends.darknet.cfg import number
from ortops.converter.graph import Array
from ortops.core.files import File
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Stream:
    """The floats of a file, and how its fork laid them out."""

    file: File
    start: int
    transposed: bool = False  # connected matrices, in files from before 2016
    version: tuple[int, ...] = ()
    batchnorm_bias: bool = True  # pjreddie's [batchnorm] stores none

    @property
    def count(self) -> int:
        return max(0, self.file.size - self.start) // 4

    @classmethod
    def open(cls, file: File, needed: Callable[[], int | None]) -> "Stream":
        if file.size < 16:
            raise ConversionError(f"{file.name}: it is truncated, with {file.size} bytes")
        major, minor, revision = struct.unpack("<iii", file.read(12))
        if not all(0 <= part < 100_000 for part in (major, minor, revision)):
            raise ConversionError(f"{file.name}: it does not start like a Darknet weights file")
        if max(major, minor) > 1000:  # the forks disagree on the width of the counter here
            short = file.size - 16 == 4 * (needed() or -1)
            return cls(file, 16 if short else 20, transposed=True)
        return cls(file, 20 if major * 10 + minor >= 2 else 16, version=(major, minor, revision))


def stream_of(layer: LayerContext) -> Stream | None:
    weights = layer.lowering.weights
    return weights.stream if isinstance(weights, DarknetWeights) else None


def unsaved(layer: LayerContext, *shape: int) -> Array:
    """Return a blob that a PyTorch trainer learns, but leaves out of a .weights file."""
    if stream_of(layer) is None:
        return layer.weights(*shape)
    if (given := layer.lowering.weights.from_user(layer.record, len(layer.blobs), shape)) is None:
        raise ConversionError(
            "its trainer leaves some of this layer's weights out of a .weights file; "
            "give the .pt checkpoint instead, or supply them with blobs="
        )
    layer.blobs.append(given)
    return given


def companion(layer: LayerContext, name: str, role: str) -> File | None:
    """Open a side file that goes with the weights. A net without them can do without it too."""
    try:
        return layer.definition.side_file(name, role)
    except ConversionError as error:
        only_shapes = type(layer.lowering.weights) is Weights
        if not (only_shapes or layer.options.stand_in_weights):
            raise
        layer.warn(f"to convert it with trained weights, {error}")
        return None


class DarknetWeights(Weights):
    """Without a stream it only counts."""

    def __init__(
        self,
        stream: Stream | None = None,
        supplied: Supplied | None = None,
        last: Record | None = None,
        dry: bool = False,
    ) -> None:
        super().__init__(supplied)
        self.stream, self.last, self.dry = stream, last, dry
        self.position = 0
        self.counts: dict[Record, int] = {}
        self.ran_out: Record | None = None

    def take(
        self, record: Record, index: int, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        given = self.from_user(record, index, shape)
        if number(record, "dontload", 0) or (default and number(record, "dontloadscales", 0)):
            if given is None and default is None and self.stream:
                raise ConversionError(
                    "dontload=1 leaves its weights random; remove it, or supply them with blobs="
                )
            return given if given is not None else default(shape) if default else blank(shape)
        start, count = self.position, math.prod(shape)
        self.position += count
        self.counts[record] = self.counts.get(record, 0) + count
        if given is not None or self.stream is None:
            return blank(shape) if given is None else given
        if self.position > self.stream.count:
            self.ran_out = self.ran_out or record  # go on, to learn how many the net needs
        if self.ran_out or self.dry:
            return blank(shape)
        values = np.frombuffer(
            self.stream.file.read(4 * count, self.stream.start + 4 * start), "<f4"
        )
        return fit(values.reshape(shape), shape, self.stream.file.name)

    def dry_run(self) -> Weights | None:
        if self.stream is None or self.dry:
            return None
        return DarknetWeights(self.stream, self.supplied, self.last, dry=True)

    def mismatch(self, layers: Sequence[Record]) -> str | None:
        if self.stream is None:
            return None
        spare = self.stream.file.size - self.stream.start - 4 * self.position
        if spare == 0 or (spare > 0 and self.last not in layers):
            return None
        counts = f"it holds {self.stream.count:,} weights, but the cfg needs {self.position:,}"
        if self.ran_out:
            at = f"{self.ran_out.name!r} ({self.ran_out.file}:{self.ran_out.line})"
            cause = f"it is too short or truncated: {counts}; they ran out in layer {at}"
        else:
            cause = f"it is too long: {counts}, so {spare:,} bytes follow the last layer"
        advice = self._other_classes(layers, spare // 4) or (
            "Check that the download is whole, and that the two files belong together."
        )
        return f"{self.stream.file.name}: {cause}. {advice}"

    def _other_classes(self, layers: Sequence[Record], spare: int) -> str | None:
        """Each class adds one filter per anchor to the convolution before each head."""
        per_class, classes, filters = 0, 0, {}
        for head in layers:
            before = head.inputs[0].producer if head.inputs else None
            if head.type in ("yolo", "region", "Gaussian_yolo") and before in self.counts:
                classes, width = number(head, "classes", 20), number(before, "filters", 1)
                fields = 9 if head.type == "Gaussian_yolo" else 5
                anchors = width // (fields + classes)
                per_class += anchors * self.counts[before] // width
                filters[anchors] = fields
        if not per_class or spare % per_class or (fitting := classes + spare // per_class) < 1:
            return None
        widths = " or ".join(str(count * (fields + fitting)) for count, fields in filters.items())
        return f"They fit classes={fitting} exactly, with filters={widths} before each head."
