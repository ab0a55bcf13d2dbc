"""Join layers by blob name, and find the inputs and outputs of the net."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ortops.converter.frontends.caffe import caffemodel, training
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

# NVIDIA's fork lets a net and each layer choose their arithmetic.
NUMERIC_MODES = (
    "forward_type",
    "backward_type",
    "forward_math",
    "backward_math",
    "cudnn_math_override",
)
_QUIET_IN_NET = {
    *("layer", "layers", "name", "force_backward", "debug_info", "mem_param", "engine"),
    *(f"default_{key}" for key in [*NUMERIC_MODES, "conv_algos_override"]),
    *("global_grad_scale", "global_grad_scale_adaptive", "reduce_buckets"),
}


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
        self.consumed: set[Blob] = set()
        self.silenced: list[Blob] = []
        self.labels: set[Blob] = set()  # what a data layer gives beside the picture
        self.losses: set[str] = set()
        self.training_feed: tuple[Record, Sequence[str]] | None = None
        self.stages: set[str] = set()
        self.broken_links = itertools.count()
        self.pictures: dict[Blob, dict[str, Any]] = {}  # each data layer's top and settings

    def add_header(self, fields: Fields) -> None:
        record = Record("net", text(fields, "name"), self.net.file.name, 1, fields)
        own = {key: entries for key, entries in fields.items() if key not in _QUIET_IN_NET}
        header = _strict(record, _Header, own)
        self.stages.update(header.state.stage if header.state else ())
        shapes = [shape.dim for shape in header.input_shape]
        shapes += [header.input_dim[i : i + 4] for i in range(0, len(header.input_dim), 4)]
        self._add_inputs(record, header.input, shapes)

    def _add_inputs(self, record: Record, names: Sequence[str], shapes: Sequence[Shape]) -> None:
        shapes = [*shapes] * len(names) if len(shapes) == 1 else shapes
        if shapes and len(shapes) != len(names):
            raise ConversionError(
                record.says(f"it has {len(shapes)} shapes for the inputs {names}")
            )
        for position, name in enumerate(names):
            if not name or name in self.latest:
                raise ConversionError(record.says(f"the input name {name!r} is empty or taken"))
            self.latest[name] = blob = Blob(name)
            self.net.inputs[blob] = shapes[position] if shapes else None

    def add_layer(self, fields: Fields, line: int) -> None:
        kind = text(fields, "type")
        if kind == "Python":
            kind += ":" + "".join(text(block, "layer") for block in blocks(fields, "python_param"))
        elif rule := caffe_layer.any_rule(kind):
            kind = next(n for n in rule.types if n.lower() == kind.lower())
        record = Record(kind, text(fields, "name"), self.net.file.name, line, fields)
        common = _strict(record, Common, {k: v for k, v in fields.items() if k in keywords(Common)})
        feeds = training.feeds_data(record, common.bottom) and common.top
        if not training.in_test_phase(common.include, common.exclude, self.stages):
            if feeds:
                self.training_feed = record, common.top
            return
        if common.bottom and self.training_feed and not self.net.inputs:
            self._add_feed(*self.training_feed)  # the file has a data layer for training only
        if kind == "Input":
            own = next(iter(blocks(fields, "input_param")), {})
            shapes = [shape.dim for shape in _strict(record, _Input, own).shape]
            self._add_inputs(record, common.top, shapes)
            if "transform_param" in fields:  # Caffe ignores it here, but it tells what was meant
                with contextlib.suppress(ValueError):
                    self.net.preprocess = self.net.preprocess or picture_settings(record)
        elif feeds:
            self._add_feed(record, common.top)
        elif training.scores_training(record, common.bottom) or (
            kind != "Silence" and self.losses.intersection(common.bottom)
        ):
            self.losses.update(common.top)
        else:
            self._connect(record, common.bottom, common.top)

    def _add_feed(self, record: Record, tops: Sequence[str]) -> None:
        self._add_inputs(record, tops, [])
        self.labels.update(self.latest[name] for name in tops[1:])
        try:
            self.pictures[self.latest[tops[0]]] = training.data_settings(record)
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
            self.silenced += record.inputs
            self.net.silences[record] = len(self.net.layers)
            return
        self.consumed.update(record.inputs)
        if "" in tops:
            record.problems.append(record.says("a top has an empty name"))
        for name in _all_tops(record, tops):
            if name in self.latest and name not in bottoms:
                record.problems.append(record.says(f"another layer produces its top {name!r} too"))
            self.latest[name] = Blob(name, record)
            record.outputs.append(self.latest[name])
        self.losses.difference_update(tops)
        if record.inputs and self.labels.issuperset(record.inputs):
            self.labels.update(record.outputs)
        self.net.layers.append(record)

    def finish(self) -> None:
        net, silenced = self.net, set(self.silenced)
        if not net.inputs:
            self._feed_dummy_data()
        spare = [
            blob
            for blob in self.latest.values()
            if blob.producer and blob not in self.consumed and blob not in self.labels
        ]
        spare = [blob for blob in spare if blob.producer and blob.producer.inputs] or spare
        net.outputs = [blob for blob in spare if blob not in silenced] or spare
        for blob, settings in self.pictures.items():
            net.inputs[blob] = training.data_shape(settings, self._stored_channels(blob))
        net.declared = {b.name: s for b, s in net.inputs.items() if s is not None}
        net.inputs |= _usable_shapes({b: s for b, s in net.inputs.items() if s is not None})

    def _feed_dummy_data(self) -> None:
        """In a net without inputs, a DummyData layer stands where the picture would come in."""
        record = next((r for r in self.net.layers if r.type == "DummyData" and r.outputs), None)
        if record is None or record.inputs:
            return
        try:
            shapes = training.dummy_shapes(record)
        except ValueError as error:
            raise ConversionError(record.says(str(error))) from error
        self.net.layers.remove(record)
        for blob in record.outputs:
            blob.producer, self.net.inputs[blob] = None, None
        self.net.inputs[record.outputs[0]] = next(iter(shapes), None)

    def _stored_channels(self, picture: Blob) -> int | None:
        """A data layer rarely says how many channels it gives, but the first kernel does."""
        for record in self.net.layers:
            if record.type == "Convolution" and picture in record.inputs:
                stored = self.stored.get(record.name)
                return stored[0].shape[1] if stored and len(stored[0].shape) == 4 else None
        return None


def _all_tops(record: Record, tops: Sequence[str]) -> Sequence[str]:
    """OpenCV's Split may ask for more copies than it names."""
    counts = [n for own in blocks(record.fields, "split_param") for n in texts(own, "top_count")]
    if record.type != "Split" or not (tops and counts and re.fullmatch("[0-9]{1,3}", counts[0])):
        return tops
    return [*tops, *(f"{tops[0]}.{index}" for index in range(len(tops), int(counts[0])))]


def _usable_shapes(declared: dict[Blob, Shape]) -> dict[Blob, Shape]:
    """Make symbols of a training batch and of a dummy size, so the file takes real input."""
    shapes = {blob: list(shape) for blob, shape in declared.items()}
    if not shapes or len(picture := next(iter(shapes.values()))) != 4:
        return dict(declared)
    if picture[1] in (1, 3, 4) and picture[2] == picture[3] and picture[2] in (0, 1):
        picture[2:] = "H", "W"
    batch = picture[0]
    if batch != 1 and all(len(shape) == 4 and shape[0] == batch for shape in shapes.values()):
        for shape in shapes.values():
            shape[0] = "N"
    return dict(shapes)
