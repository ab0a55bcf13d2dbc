"""Join layers by blob name, and find the inputs and outputs of the net."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ortops.converter.frontends.caffe import caffemodel, feeds, quiet, training
from ortops.converter.frontends.caffe.messages import BlobShape, CaffeBinder
from ortops.converter.frontends.caffe.syntax import blocks, text, texts
from ortops.converter.frontends.caffe.transform import picture_settings
from ortops.converter.frontends.caffe.weights import InlineBlob
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.parameters import keywords
from ortops.converter.frontends.common.records import Blob, Fields, Record
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.core.options import Shape
from ortops.errors import ConversionError, suggestion


@dataclass(frozen=True)
class _Header:
    input: Sequence[str] = ()
    input_dim: Sequence[int] = ()
    input_shape: Sequence[BlobShape] = ()
    state: training.State | None = None


@dataclass(frozen=True)
class Common:
    name: str = ""
    type: str = ""
    bottom: Sequence[str] = ()
    top: Sequence[str] = ()
    include: Sequence[training.StateRule] = ()
    exclude: Sequence[training.StateRule] = ()
    blobs: Sequence[InlineBlob] = ()


@dataclass(frozen=True)
class _Input:
    shape: Sequence[BlobShape] = ()


def _strict(record: Record, kind: Any, fields: Fields) -> Any:
    """Read a message that the net cannot be wired without."""
    binder = CaffeBinder(record)
    arguments = binder.bind(kind, fields)
    if binder.problems:
        raise ConversionError(*binder.problems[:100])
    return kind(**arguments)


class Wiring:
    """Adds layers to a net in order, tracking what each blob name means so far."""

    def __init__(self, net: Definition, stored: dict[str, list[caffemodel.StoredBlob]]) -> None:
        self.net, self.stored = net, stored
        self.latest: dict[str, Blob] = {}
        self.scored: set[Blob] = set()  # what losses read
        self.silenced: set[Blob] = set()
        self.dummies: set[Blob] = set()  # inputs that DummyData stood for
        self.labels: set[Blob] = set()  # what a data layer gives beside the picture
        self.losses: set[str] = set()
        self.bare_inputs: set[str] = set()  # what `input:` names without a shape
        self.stages: set[str] = set()
        self.broken_links = itertools.count()
        self.pictures: dict[Blob, dict[str, Any]] = {}  # each data layer's top and settings
        self.other_shapes: dict[Blob, list[Shape]] = {}  # to try where a picture's does not fit
        self.companions: list[Blob] = []  # further pictures of a data layer, as yet without shape

    def add_header(self, fields: Fields) -> None:
        record = Record("net", text(fields, "name"), self.net.file.name, 1, fields)
        own = {key: entries for key, entries in fields.items() if key not in quiet.IN_NET}
        header = _strict(record, _Header, own)
        self.stages.update(header.state.stage if header.state else ())
        shapes = [shape.dim for shape in header.input_shape]
        dims = header.input_dim
        rank = 5 if len(dims) == 5 * len(header.input) else 4  # C3D's blobs have five axes
        shapes += [dims[i : i + rank] for i in range(0, len(dims), rank)]
        self._add_inputs(record, header.input, shapes)
        self.bare_inputs.update(() if shapes else header.input)

    def _add_inputs(self, record: Record, names: Sequence[str], shapes: Sequence[Shape]) -> None:
        shapes = [*shapes] * len(names) if len(shapes) == 1 else shapes
        if shapes and len(shapes) != len(names):
            raise ConversionError(
                record.says(f"it has {len(shapes)} shapes for the inputs {names}")
            )
        for position, name in enumerate(names):
            if name in self.bare_inputs and not self.net.layers:  # Caffe drops such a line
                self.bare_inputs.remove(name)
                del self.net.inputs[self.latest.pop(name)]
            if not name or name in self.latest:
                raise ConversionError(record.says(f"the input name {name!r} is empty or taken"))
            self.latest[name] = blob = Blob(name)
            self.net.inputs[blob] = shapes[position] if shapes else None

    def add_layers(self, layers: Sequence[tuple[Fields, int]]) -> None:
        commons = dict(itertools.starmap(self._read_layer, layers))
        tested = {
            record: training.in_test_phase(common.include, common.exclude, self.stages)
            for record, common in commons.items()
        }
        links = training.missing_links(tested, self.latest)
        for record, common in commons.items():
            if tested[record] or record in links:
                self._add_layer(record, common)

    def _read_layer(self, fields: Fields, line: int) -> tuple[Record, Common]:
        kind = text(fields, "type")
        if kind == "Python":
            kind += ":" + "".join(text(block, "layer") for block in blocks(fields, "python_param"))
        elif rule := caffe_layer.any_rule(kind):
            kind = next(n for n in rule.types if n.lower() == kind.lower())
        record = Record(kind, text(fields, "name"), self.net.file.name, line, fields)
        shared = {key: entries for key, entries in fields.items() if key in keywords(Common)}
        return record, _strict(record, Common, shared)

    def _add_layer(self, record: Record, common: Common) -> None:
        kind, fields = record.type, record.fields
        if kind == "Input":
            own = next(iter(blocks(fields, "input_param")), {})
            shapes = [shape.dim for shape in _strict(record, _Input, own).shape]
            self._add_inputs(record, common.top, shapes)
            if "transform_param" in fields:  # Caffe ignores it here, but it tells what was meant
                with contextlib.suppress(ValueError):
                    self.net.preprocess = self.net.preprocess or picture_settings(record)
        elif training.feeds_data(record, common.bottom) and common.top:
            self._add_feed(record, common.top)
        elif count := training.passes_through(record, common.bottom, common.top):
            self.losses.update(common.top)
            for bottom, top in zip(common.bottom[:count], common.top, strict=False):
                if bottom in self.latest:
                    self.latest[top] = self.latest[bottom]
                    self.losses.remove(top)
        elif training.scores_training(record, common.bottom) or (
            kind != "Silence" and self.losses.intersection(common.bottom)
        ):
            self.losses.update(common.top)
            self.scored.update(self.latest[name] for name in common.bottom if name in self.latest)
            if training.is_learned(record):
                self.net.warnings.append(record.says("it depends on labels, and is left out"))
        else:
            self._connect(record, common.bottom, common.top)

    def _add_feed(self, record: Record, tops: Sequence[str]) -> None:
        tops = sorted(tops, key=training.is_named_as_label)  # the picture comes first
        tops = [tops[0], *(name for name in tops[1:] if name not in self.latest)]  # a spare label
        self._add_inputs(record, tops, [])
        self.labels.update(self.latest[name] for name in tops[1:])
        try:
            self.pictures[self.latest[tops[0]]] = feeds.data_settings(record)
            self.net.preprocess = self.net.preprocess or picture_settings(record)
        except ValueError as error:
            raise ConversionError(record.says(str(error))) from error

    def _connect(self, record: Record, bottoms: Sequence[str], tops: Sequence[str]) -> None:
        for name, entry in zip(bottoms, record.fields.get("bottom", []), strict=True):
            if name in self.latest:
                record.inputs.append(self.latest[name])
            elif len(record.problems) < 3:
                # Comparing every name with every other would take long in a broken giant.
                hint = suggestion(name, self.latest) if next(self.broken_links) < 5 else ""
                problem = f"no earlier layer produces its bottom {name!r}.{hint}"
                record.problems.append(record.says(problem, entry.line))
        if record.type == "Silence":
            self.silenced.update(record.inputs)
            self.net.silences[record] = len(self.net.layers)
            return
        for name in _all_tops(record, tops):
            if name in self.latest and name not in bottoms:
                record.problems.append(record.says(f"another layer produces its top {name!r} too"))
            self.latest[name] = Blob(name or record.name or "unnamed", record)
            record.outputs.append(self.latest[name])
        self.losses.difference_update(tops)
        if record.inputs and self.labels.issuperset(record.inputs) and not record.has("num_output"):
            self.labels.update(record.outputs)
        self.net.layers.append(record)

    def finish(self) -> None:
        net = self.net
        if not net.inputs:
            self._feed_dummy_data()
        for blob in [blob for blob in self.pictures if training.is_named_as_label(blob.name)]:
            net.inputs[blob] = net.inputs.pop(blob)  # the first input is to be a picture
        read = self._drop_label_layers()
        self._find_outputs(read)
        self._shape_feeds(read)
        net.declared = {b.name: s for b, s in net.inputs.items() if s is not None}
        shaped = {blob: shape for blob, shape in net.inputs.items() if shape is not None}
        net.inputs |= feeds.usable_shapes(shaped, net.layers)
        net.inputs |= feeds.region_shapes(net.inputs, net.layers)
        self.companions = [blob for blob in self.companions if net.inputs[blob] is None]

    def _feed_dummy_data(self) -> None:
        """In a net without inputs, DummyData stands where they would come in."""
        dummies = [r for r in self.net.layers if r.type == "DummyData" and not r.inputs]
        for record in dummies:
            is_constant = set(record.values("type")) <= {"DummyData", "constant"}
            is_label = self.scored.intersection(record.outputs)
            if record is not dummies[0] and is_constant and not is_label:
                continue
            try:
                shapes = feeds.dummy_shapes(record)
            except ValueError as error:
                raise ConversionError(record.says(str(error))) from error
            self.net.layers.remove(record)
            for blob, shape in itertools.zip_longest(record.outputs, shapes):
                blob.producer, self.net.inputs[blob] = None, shape
            self.dummies.update(record.outputs)

    def _drop_label_layers(self) -> set[Blob]:
        """Leave out the layers and inputs that only the losses need. Return what the rest read."""
        net, fed = self.net, self.labels | self.pictures.keys() | self.dummies
        extras = [blob for blob in list(net.inputs)[1:] if blob in fed or self.scored]
        dropped = training.label_layers(net.layers, extras, fed, self.scored)
        kept = list(itertools.accumulate((r not in dropped for r in net.layers), initial=0))
        net.silences = {record: kept[min(n, len(kept) - 1)] for record, n in net.silences.items()}
        net.layers = [record for record in net.layers if record not in dropped]
        read = {blob for record in net.layers for blob in record.inputs}
        for_losses = fed | self.scored | {blob for record in dropped for blob in record.inputs}
        for blob in for_losses.intersection(extras) - read:
            net.inputs[blob] = None
            self.pictures.pop(blob, None)
        return read

    def _find_outputs(self, read: set[Blob]) -> None:
        last = {blob.name: blob for record in self.net.layers for blob in record.outputs}
        spare = [blob for blob in last.values() if blob not in read and blob not in self.labels]
        spare = [blob for blob in spare if blob.producer and blob.producer.inputs] or spare
        self.net.outputs = [blob for blob in spare if blob not in self.silenced] or spare

    def _shape_feeds(self, read: set[Blob]) -> None:
        net = self.net
        for blob, settings in reversed(self.pictures.items()):
            net.inputs[blob] = shape = feeds.data_shape(settings, self._stored_channels(blob))
            self.other_shapes[blob] = feeds.other_shapes(blob, shape, settings, net.layers)
        for blob in [blob for blob in net.inputs if blob in read and net.inputs[blob] is None]:
            if blob in self.labels and blob.name in feeds.SIDE_SHAPES:
                net.inputs[blob] = feeds.SIDE_SHAPES[blob.name]
            elif channels := self._stored_channels(blob):
                net.inputs[blob] = feeds.data_shape({}, channels)
            elif blob in self.labels and feeds.is_picture(blob, net.layers):
                self.companions.append(blob)

    def _stored_channels(self, picture: Blob) -> int | None:
        """A data layer rarely says how many channels it gives, but the first kernel does."""
        for record in self.net.layers:
            if record.type == "Convolution" and picture in record.inputs:
                stored = self.stored.get(record.name)
                if stored and len(stored[0].shape) >= 4 and set(record.values("group")) <= {"1"}:
                    return stored[0].shape[1]
        return None


def _all_tops(record: Record, tops: Sequence[str]) -> Sequence[str]:
    """OpenCV's Split may ask for more copies than it names."""
    counts = [n for own in blocks(record.fields, "split_param") for n in texts(own, "top_count")]
    if record.type != "Split" or not (tops and counts and re.fullmatch("[0-9]{1,3}", counts[0])):
        return tops
    return [*tops, *(f"{tops[0]}.{index}" for index in range(len(tops), int(counts[0])))]
