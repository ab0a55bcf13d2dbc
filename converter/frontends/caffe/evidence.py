"""Common kinds of evidence for a fork."""

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import LayerEvidence
from ortops.errors import ConversionError


def field_in(net: Definition, types: str, *keys: str) -> str | None:
    """Find one of these fields in a layer of one of the space-separated types."""
    records = [record for record in net.layers if record.type in types.split()]
    return next((f"the field {key}" for key in keys for r in records if r.has(key)), None)


def require_module(layer: LayerContext, name: str, dialect: str) -> None:
    """A class of a common name is the fork's only in the fork's module, or if the user says so."""
    modules = layer.record.values("module")
    if name not in ".".join(modules).split(".") and dialect not in layer.options.dialect:
        raise ConversionError(
            f"the known class of this name lies in the module {name}, and this one may differ; "
            f'if it is a copy, say dialect="{dialect}" (--dialect), or else write a plugin'
        )


def from_module(name: str) -> LayerEvidence:
    """Forks reuse class names, so a part of the module's dotted name tells them apart."""

    def evidence(clues: Clues) -> str | None:
        modules = (module for module in clues.record.values("module") if name in module.split("."))
        return next((f"the module {module}" for module in modules), None)

    return evidence
