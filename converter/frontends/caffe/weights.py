"""Match a weights file's blobs to layers: by name, or through a shared `param { name }`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ortops.converter.frontends.caffe.caffemodel import StoredBlob
from ortops.converter.frontends.caffe.messages import BlobShape, CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks, text
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.weights import NO_WEIGHTS, Default, Supplied, Weights, fit
from ortops.converter.graph import Array
from ortops.errors import ConversionError, suggestion


@dataclass(frozen=True)
class InlineBlob:
    """A blob written out in the definition."""

    shape: BlobShape | None = None
    num: int = 1
    channels: int = 1
    height: int = 1
    width: int = 1
    data: Sequence[float] = ()
    double_data: Sequence[float] = ()

    def stored(self) -> StoredBlob:
        legacy = (self.num, self.channels, self.height, self.width)
        load = partial(np.array, self.data or self.double_data)
        return StoredBlob(tuple(self.shape.dim) if self.shape else legacy, load)


def _shared_names(record: Record) -> list[str]:
    return [text(param, "name") for param in blocks(record.fields, "param")]


class CaffeWeights(Weights):
    def __init__(
        self,
        layers: Sequence[Record],
        stored: dict[str, list[StoredBlob]],
        file: str | None,
        supplied: Supplied,
    ) -> None:
        super().__init__(supplied)
        self.file, self.stored = file, dict(stored)
        self.layer_names = {record.name for record in layers}
        self.shared: dict[str, StoredBlob] = {}
        self.loaded: dict[str, Array] = {}
        for record in layers:
            if "blobs" in record.fields and record.name not in self.stored and not record.problems:
                inline = CaffeBinder(record).read("", list[InlineBlob], record.fields["blobs"])
                self.stored[record.name] = [blob.stored() for blob in inline]
            self.shared.update(
                zip(_shared_names(record), self.stored.get(record.name, []), strict=False)
            )
        self.shared.pop("", None)

    def stored_shapes(self, record: Record) -> list[tuple[int, ...]]:
        given = super().stored_shapes(record)
        stored = self.stored.get(record.name) or [
            self.shared[name] for name in _shared_names(record) if name in self.shared
        ]
        return given + [blob.shape for blob in stored[len(given) :]]

    def take(
        self, record: Record, index: int, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        params = blocks(record.fields, "param")[index : index + 1] or [{}]
        name = text(params[0], "name")
        values = self.from_user(record, index, shape)
        if values is None:
            values = self.loaded.get(name)
        if values is None:
            values = self._find(record, index, name, shape, default)
        is_loose = text(params[0], "share_mode") == "PERMISSIVE"
        is_loose |= text(record.fields, "strict_dim") == "false"
        if is_loose and values.size == np.prod(shape):
            values = values.reshape(shape)
        values = fit(values, shape, self.file or "the definition")
        if name:
            self.loaded[name] = values
        return values

    def take_or_make(
        self, record: Record, index: int, shape: tuple[int, ...], make: Default
    ) -> Array:
        return self.take(record, index, shape, make)

    def _find(
        self, record: Record, index: int, name: str, shape: tuple[int, ...], default: Default | None
    ) -> Array:
        own = self.stored.get(record.name, [])
        if name in self.shared:
            return self.shared[name].values()
        if index < len(own):
            return own[index].values()
        if own:
            raise ConversionError(
                f"it takes more than the {len(own)} weight blobs that {self.file} has for it; "
                "check that the weights belong to this definition"
            )
        if default:
            return default(shape)
        if self.file is None:
            raise ConversionError(NO_WEIGHTS)
        raise ConversionError(
            f"{self.file} has no weights for it, and Caffe would make some up; rename the layer "
            "to match, or supply them with blobs= or --blob."
            + suggestion(record.name, self.stored.keys() - self.layer_names)
        )

    def finish_layer(self, record: Record, taken: int) -> None:
        if taken or record.name in self.supplied:  # layers without weights may share a name
            super().finish_layer(record, taken)
