"""Choose, for each layer, whose meaning of it holds: the base framework's or a fork's."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ortops.converter.frontends.common.definition import Binding, Definition
from ortops.converter.frontends.common.records import Record
from ortops.converter.frontends.common.registry import Dialect, Rule
from ortops.converter.frontends.common.weights import Weights
from ortops.errors import ConversionError, suggestion


@dataclass(frozen=True)
class Clues:
    """What a fork's `when` and `maybe` may look at."""

    record: Record
    definition: Definition
    stored_shapes: list[tuple[int, ...]]  # of the layer's blobs; empty without a weights file
    base_is_named: bool = False


def never(clues: Clues) -> None:
    """The `when` of a meaning that no single layer can show."""


class Chooser:
    """Files mix forks, so each layer is settled alone. The first of these decides:

    1. A plugin that has replaced the type.
    2. A dialect that the user named.
    3. A rule whose `when` finds evidence in the layer.
    4. A dialect whose `evidence` identifies the net.
    5. The base's rule, if it can read all the layer's fields, and no fork's `maybe` holds.
    6. The one rule without a `when` that can read them.

    A `whole_net` dialect replaces a rule of the base only by 2 to 4, and once the user has named
    a dialect, no longer by 4.

    Where several rules remain, the layer is refused, and the message names them.
    """

    def __init__(self, definition: Definition, names: Sequence[str], weights: Weights) -> None:
        self.definition, self.weights, self.base = definition, weights, definition.registry
        known = {self.base.name: self.base, **self.base.forks}
        for name in set(names) - known.keys():
            raise ConversionError(
                f"dialect must be one of {', '.join(known)} for a {definition.framework} model, "
                f"not {name!r}.{suggestion(name, known)}"
            )
        self.named = [known[name] for name in names]
        self.identified = {
            fork: found
            for fork in self.base.forks.values()
            if not (fork.whole_net and self.named)
            and fork.evidence
            and (found := fork.evidence(definition))
        }
        self.reasons = dict.fromkeys(names, "named by the user")
        for fork, found in self.identified.items():
            self.reasons.setdefault(fork.name, found)

    @property
    def picture_settings(self) -> dict[str, Any]:
        forks = [*self.identified, *self.named]
        return {key: value for fork in forks for key, value in fork.pictures.items()}

    def bind(self, record: Record) -> Binding:
        binding = self._bind(record)
        if self.base in self.named or record in self.definition.overrides:
            return replace(binding, warnings=binding.warnings + binding.doubts)
        advice = f'; if no fork is meant, say dialect="{self.base.name}" (--dialect)'
        return replace(binding, problems=binding.problems + [d + advice for d in binding.doubts])

    def _clues(self, record: Record) -> Clues:
        stored = self.weights.stored_shapes(record)
        return Clues(record, self.definition, stored, self.base in self.named)

    def _meanings(self, record: Record) -> dict[Dialect, Rule]:
        rules = self.base.meanings(record.type)
        return {
            d: rule
            for d, rule in rules.items()
            if not (d.whole_net and self.base in rules)
            or d in (*self.named, *self.identified)
            or any(test and test(self._clues(record)) for test in (rule.when, rule.maybe))
        }

    def _bind(self, record: Record) -> Binding:
        rules = self._meanings(record)
        own = self.definition.overrides.get(record)
        if own is None and self.base in rules and (len(rules) == 1 or rules[self.base].is_plugin):
            named = (rules[d] for d in self.named if d in rules and rules[d].is_plugin)
            own = next(named, rules[self.base])
        if own:
            return self.definition.bind(record, own)
        if not rules:
            advice = _advice(record, self.base.all_types)
            return Binding(problems=[record.says(f"this layer type is not supported.{advice}")])
        bind = functools.cache(lambda dialect: self.definition.bind(record, rules[dialect]))
        fitting = self._fitting(record, rules, bind)
        if len(fitting) > 1:
            return Binding(problems=[record.says(_ambiguity(fitting))])
        [(dialect, found)] = fitting.items()
        if dialect is not self.base:
            self.reasons.setdefault(dialect.name, f"layer {record.name!r}: {found}")
        return bind(dialect)

    def _fitting(
        self, record: Record, rules: dict[Dialect, Rule], bind: Callable[[Dialect], Binding]
    ) -> dict[Dialect, str]:
        """Return the dialects that may be meant, each with its evidence."""
        clues = self._clues(record)
        # Naming the base settles doubts. It does not deny a field that only a fork has.
        for dialect in self.named:
            if dialect in rules and dialect is not self.base:
                return {dialect: ""}
        proven = {
            d: found for d, rule in rules.items() if rule.when and (found := rule.when(clues))
        }
        proven = proven or {d: found for d, found in self.identified.items() if d in rules}
        if proven:
            return {d: found for d, found in proven.items() if d in self.identified} or proven
        open_to = [d for d, rule in rules.items() if not (rule.when or d.whole_net)] or list(rules)
        if self.base in rules and not any(bind(self.base).faults):  # nearly every layer
            open_to = [self.base]
        faults = {dialect: bind(dialect).faults for dialect in open_to}
        best = [dialect for dialect in faults if faults[dialect] == min(faults.values())]
        if bind(best[0]).problems:  # the nearest miss says best what is wrong
            return {best[0]: "its fields"}
        if self.base not in best:
            return dict.fromkeys(best, "its fields" if len(rules) > 1 else "its type")
        rivals = {
            d: found for d, rule in rules.items() if rule.maybe and (found := rule.maybe(clues))
        }
        return {self.base: ""} | ({} if self.base in self.named else rivals)


def _advice(record: Record, known: Sequence[str]) -> str:
    """Offer a slip of the pen only: another fork's layer of a like name may compute otherwise."""
    if record.type.lower() == "iplugin":
        return (
            " It marks where a TensorRT program puts its own code, and says nothing of the layer; "
            "give the definition that this one was made from."
        )
    if record.type.startswith("Python:"):
        return " Its code lies in a Python module, which is never run. A plugin can add it."
    own = record.type.lower()  # a prefix makes another layer, as in BReLU and IRNN
    near = (
        kind for kind in known if not (own.endswith(kind.lower()) or kind.lower().endswith(own))
    )
    return suggestion(record.type, near, likeness=0.82) + " A plugin can add it."


def _ambiguity(fitting: dict[Dialect, str]) -> str:
    ordered = sorted(fitting, key=lambda dialect: not dialect.likely)
    choices = " or ".join(f'dialect="{dialect.name}"' for dialect in ordered)
    reasons = "; ".join(dict.fromkeys(filter(None, fitting.values())))
    return (
        f"forks differ on this layer, and the files do not tell which is meant ({reasons}); "
        f"say {choices} (--dialect)"
    )
