"""A net as either framework defines it, and the part of it that some outputs need."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, is_dataclass
from enum import Enum
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

from ortops.converter.frontends.common.inputs import resolve_shapes
from ortops.converter.frontends.common.parameters import Binder
from ortops.converter.frontends.common.records import Blob, Record
from ortops.converter.frontends.common.registry import Registry, Role, Rule
from ortops.converter.frontends.common.weights import Weights
from ortops.core.files import File, Framework
from ortops.core.options import Options, Shape
from ortops.errors import ConversionError, suggestion

LAYER_PREFIX = "layer:"


@dataclass
class Binding:
    """A rule, with the keyword arguments that a layer's fields give its function."""

    rule: Rule | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # problems, unless the user names the base

    @property
    def faults(self) -> tuple[int, int]:
        return len(self.problems), len(self.warnings) + len(self.doubts)

    @property
    def settings(self) -> Any:
        """The arguments and the function's defaults, as plain data."""
        defaults = self.rule and getattr(self.rule.function, "__kwdefaults__", None)
        given = json.loads(json.dumps({**(defaults or {}), **self.arguments}, default=_plain))
        return given.pop("fields", {}) | given


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    return vars(value) if is_dataclass(value) else str(value)


@dataclass
class Definition(ABC):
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
    side_files: dict[str, File] = field(default_factory=dict)  # those that it names, by role
    # How the definition says that pictures are prepared: keywords of `Preprocess`.
    preprocess: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Rules for single layers of this net, which come before the registry's.
    overrides: dict[Record, Rule] = field(default_factory=dict)
    # Caffe's Silence layers, which compute nothing, each with the count of `layers` before it.
    silences: dict[Record, int] = field(default_factory=dict)

    @abstractmethod
    def weights(self, options: Options) -> Weights:
        """Return the weights for one lowering."""

    @abstractmethod
    def read_fields(self, record: Record, rule: Rule) -> tuple[dict[str, Any], Binder]:
        """Return the keyword arguments for the rule's function, and what was wrong with them."""

    def bind(self, record: Record, rule: Rule) -> Binding:
        arguments, binder = self.read_fields(record, rule)
        if not (binder.problems or record.problems or rule.accepts(len(record.inputs))):
            hint = "; its module may hold another class of this name, which a plugin can add"
            problem = f"it cannot take {len(record.inputs)} inputs"
            binder.problems.append(record.says(problem + hint * record.type.startswith("Python:")))
        return Binding(rule, arguments, binder.problems, binder.warnings, binder.doubts)

    def role(self, record: Record) -> Role | None:
        rule = self.registry.any_rule(record.type)
        return rule.role if rule else None

    @property
    def files(self) -> list[File]:
        return [file for file in (self.file, self.weights_file, *self.side_files.values()) if file]

    def side_file(self, name: str, role: str) -> File:
        """Open a file that the definition names. It may not reach outside the user's folders."""
        folders = [self.file.path.parent.resolve()] if self.file.path else []
        folders.append(Path.cwd().resolve())
        for path in ((folder / name.replace("\\", "/")).resolve() for folder in folders):
            if any(path.is_relative_to(folder) for folder in folders) and path.is_file():
                (file := File(path, role)).check_genuine()
                self.side_files[role] = file
                return file
        raise ConversionError(
            f"the {role} {name} must be a regular file under the definition's folder or the "
            "working directory"
        )

    def picture_settings(self) -> dict[str, Any]:
        """Return what it says of its pictures, with the size that it declares."""
        settings = dict(self.preprocess)
        declared = next((shape for shape in self.declared.values() if len(shape) == 4), ())
        if declared and all(isinstance(size, int) and size > 1 for size in declared[2:]):
            settings["size"] = list(declared[2:])
        if name := settings.get("mean_file"):
            settings["mean_file"] = PureWindowsPath(name).name  # no path is stored
            with contextlib.suppress(ConversionError):  # only preparing a picture needs it
                settings["mean"] = self.side_file(name, "mean_file").path
        return settings

    def input_shapes(self, options: Options) -> dict[Blob, Shape]:
        """Return the inputs that the outputs need, with the caller's shapes or else its own."""
        outputs = self.select(options.outputs).values()
        used = {*outputs, *(blob for record in self.needed(outputs) for blob in record.inputs)}
        wanted = {
            blob: shape
            for blob, shape in self.inputs.items()
            if blob in used or (options.outputs is None and shape is not None)
        }
        names = [blob.name for blob in self.inputs]
        return resolve_shapes(self.file.name, names, wanted, options.input_shapes)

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
