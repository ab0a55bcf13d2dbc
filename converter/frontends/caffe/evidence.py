"""Common kinds of evidence for a fork."""

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.registry import LayerEvidence


def field_in(net: Definition, types: str, *keys: str) -> str | None:
    """Find one of these fields in a layer of one of the space-separated types."""
    records = [record for record in net.layers if record.type in types.split()]
    return next((f"the field {key}" for key in keys for r in records if r.has(key)), None)


def from_module(name: str) -> LayerEvidence:
    """Forks reuse class names, so a part of the module's dotted name tells them apart."""

    def evidence(clues: Clues) -> str | None:
        modules = (module for module in clues.record.values("module") if name in module.split("."))
        return next((f"the module {module}" for module in modules), None)

    return evidence
