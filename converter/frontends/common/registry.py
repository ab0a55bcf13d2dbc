"""From a layer type to the function that lowers it: a base table, and one for each fork."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from ortops.core.fingerprints import plugins

if TYPE_CHECKING:
    from ortops.converter.frontends.common.definition import Definition
    from ortops.converter.frontends.common.dialects import Clues

Function = TypeVar("Function", bound=Callable[..., Any])
# A head gives [N, boxes, 5 + classes], and a detection layer [1, 1, rows, 7]. A loss is dropped.
Role: TypeAlias = Literal["head", "detections", "loss"]
# These return what they found, in a few words, or nothing.
LayerEvidence: TypeAlias = Callable[["Clues"], str | None]
NetEvidence: TypeAlias = Callable[["Definition"], str | None]


@dataclass(frozen=True)
class Rule:
    """How one layer type is lowered."""

    types: tuple[str, ...]
    function: Callable[..., Any]
    blocks: tuple[str, ...] = ()
    ignored: frozenset[str] = frozenset()
    role: Role | None = None
    when: LayerEvidence | None = None
    maybe: LayerEvidence | None = None

    @cached_property
    def _positional(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.function).parameters.values()
        return [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]

    @property
    def takes_layer(self) -> bool:
        return bool(self._positional) and self._positional[0].name == "layer"

    @property
    def is_plugin(self) -> bool:
        return not str(self.function.__module__).startswith("ortops.converter.")

    def accepts(self, inputs: int) -> bool:
        tensors = self._positional[self.takes_layer :]
        named = [p for p in tensors if p.kind is not p.VAR_POSITIONAL]
        fewest = sum(p.default is p.empty for p in named)
        return fewest <= inputs and (inputs <= len(named) or named != tensors)


class Dialect(Mapping[str, Rule]):
    """Layer types, in any letter case, and a decorator that adds or replaces them."""

    def __init__(
        self, framework: str, name: str, evidence: NetEvidence | None = None, likely: bool = False
    ) -> None:
        self.framework, self.name, self.evidence, self.likely = framework, name, evidence, likely
        self.whole_net = False
        self.pictures: Mapping[str, Any] = {}
        self._rules: dict[str, Rule] = {}

    def __call__(
        self,
        *types: str,
        params: str = "",
        ignore: str = "",
        role: Role | None = None,
        when: LayerEvidence | None = None,
        maybe: LayerEvidence | None = None,
    ) -> Callable[[Function], Function]:
        """Register a function for the layer `types`.

        Its positional arguments are the layer's input tensors, after an optional first one named
        `layer`. Its keyword-only arguments are the layer's fields, with their types and defaults.
        `params` names the Caffe blocks that hold those fields, where that is not `<type>_param`.
        `ignore` names the fields that have no effect on the result. Both are space-separated.
        A replacement keeps the `role` of what it replaces. For `when` and `maybe`, see `Chooser`.
        """

        def register(function: Function) -> Function:
            own = role or next((self[kind].role for kind in types if kind in self), None)
            blocks, ignored = tuple(params.split()), frozenset(ignore.split())
            rule = Rule(types, function, blocks, ignored, own, when, maybe)
            self._rules.update(dict.fromkeys(map(str.lower, types), rule))
            if rule.is_plugin:
                plugins[self.framework, self.name, *types] = function, params, ignore, own, when
                if hook := getattr(function, "registered", None):  # a NumPy layer learns its type
                    hook(f"{self.name} {types[0]}")
            return function

        return register

    def __getitem__(self, layer_type: str) -> Rule:
        return self._rules[layer_type.lower()]

    def __iter__(self) -> Iterator[str]:
        for key, rule in self._rules.items():
            yield next(name for name in rule.types if name.lower() == key)

    def __len__(self) -> int:
        return len(self._rules)

    __hash__, __eq__ = object.__hash__, object.__eq__


class Registry(Dialect):
    """A framework's base set of layers, with the dialects that can be laid over it."""

    def __init__(self, framework: str, name: str) -> None:
        super().__init__(framework, name)
        self.forks: dict[str, Dialect] = {}

    def dialect(
        self,
        name: str,
        *,
        evidence: NetEvidence | None = None,
        likely: bool = False,
        whole_net: bool = False,
        pictures: Mapping[str, Any] | None = None,
    ) -> Dialect:
        """Start a fork's set of layers. `likely` names it first where several may be meant.

        With `whole_net`, a layer's fields alone never make its rule replace the base's.
        `pictures` holds settings of `Preprocess` for a net that is named or identified as its own.
        """
        fork = self.forks[name.lower()] = Dialect(self.framework, name.lower(), evidence, likely)
        fork.whole_net, fork.pictures = whole_net, pictures or {}
        return fork

    def meanings(self, layer_type: str) -> dict[Dialect, Rule]:
        """Return every rule for a type, the base's first."""
        key = layer_type.lower()
        return {d: d._rules[key] for d in (self, *self.forks.values()) if key in d._rules}

    def any_rule(self, layer_type: str) -> Rule | None:
        """Return a rule for what all meanings share: the type's spelling, and its role."""
        return self.get(layer_type) or next(iter(self.meanings(layer_type).values()), None)

    @property
    def all_types(self) -> list[str]:
        return list(dict.fromkeys(kind for d in (self, *self.forks.values()) for kind in d))


caffe_layer = Registry("caffe", "bvlc")
darknet_layer = Registry("darknet", "alexeyab")
