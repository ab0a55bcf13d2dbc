"""A net as either framework defines it, and the part of it that some outputs need."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ortops.converter.frontends.common.files import File, Framework
from ortops.converter.frontends.common.parameters import Binder
from ortops.converter.frontends.common.records import Blob, Record, Shape
from ortops.converter.frontends.common.registry import Registry, Rule
from ortops.converter.frontends.common.weights import Blobs, Weights
from ortops.errors import ConversionError, suggestion

LAYER_PREFIX = "layer:"


@dataclass
class Net(ABC):
    framework: ClassVar[Framework]
    registry: ClassVar[Registry]

    file: File
    layers: list[Record] = field(default_factory=list)
    # Each input with the shape to use when the caller gives none.
    inputs: dict[Blob, Shape | None] = field(default_factory=dict)
    # The same as written in the file, which can differ in batch.
    declared: dict[str, Shape] = field(default_factory=dict)
    outputs: list[Blob] = field(default_factory=list)
    weights_file: File | None = None
    # How the definition says that pictures are prepared: keywords of `Preprocess`.
    preprocess: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Rules for single layers of this net, which come before the registry's.
    overrides: dict[Record, Rule] = field(default_factory=dict)
    # Caffe's Silence layers, which compute nothing, each with the count of `layers` before it.
    silences: dict[Record, int] = field(default_factory=dict)

    @abstractmethod
    def weights(self, supplied: Blobs | None) -> Weights:
        """Return the weights for one lowering."""

    @abstractmethod
    def bind(self, record: Record, rule: Rule) -> tuple[dict[str, Any], Binder]:
        """Return the keyword arguments for the rule's function, and what was wrong with them."""

    def rule(self, record: Record) -> Rule | None:
        return self.overrides.get(record) or self.registry.get(record.type)

    def needed(self, outputs: Iterable[Blob]) -> list[Record]:
        """Return the layers that the outputs depend on, in order."""
        wanted = {blob.producer for blob in outputs}
        for record in reversed(self.layers):
            if record in wanted:
                wanted.update(blob.producer for blob in record.inputs)
        return [record for record in self.layers if record in wanted]

    def select(self, names: Sequence[str] | None) -> dict[str, Blob]:
        """Map each output's name in the file to its blob. A name means a tensor, else a layer."""
        blobs = {blob.name: blob for blob in self.inputs}
        blobs |= {blob.name: blob for record in self.layers for blob in record.outputs}
        layers = {record.name: record for record in self.layers if record.outputs}
        chosen = {blob.name: blob for blob in self.outputs} if names is None else {}
        for name in names or ():
            record = layers.get(name) or layers.get(name.removeprefix(LAYER_PREFIX))
            if name in blobs:
                chosen[name] = blobs[name]
            elif record and len(record.outputs) == 1:
                chosen[name] = record.outputs[0]
            elif record:
                chosen |= {f"{name}:{i}": blob for i, blob in enumerate(record.outputs)}
            else:
                raise ConversionError(
                    f"{self.file.name}: no tensor or layer is named {name!r}."
                    + suggestion(name, [*blobs, *layers])
                )
        if not chosen:
            raise ConversionError(f"{self.file.name}: the net has no output")
        # ONNX has one name space, so an input that was rewritten in place needs another name.
        taken = {blob.name for blob in self.inputs}
        return {f"{name}_out" if name in taken else name: blob for name, blob in chosen.items()}
