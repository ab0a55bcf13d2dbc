"""The table from a layer type to the function that lowers it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """How one layer type is lowered."""

    types: tuple[str, ...]
    function: Callable[..., Any]
    blocks: tuple[str, ...]
    ignored: frozenset[str]

    @cached_property
    def _positional(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.function).parameters.values()
        return [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]

    @property
    def takes_layer(self) -> bool:
        return bool(self._positional) and self._positional[0].name == "layer"

    def accepts(self, inputs: int) -> bool:
        tensors = self._positional[self.takes_layer :]
        named = [p for p in tensors if p.kind is not p.VAR_POSITIONAL]
        fewest = sum(p.default is p.empty for p in named)
        return fewest <= inputs and (inputs <= len(named) or named != tensors)


class Registry(Mapping[str, Rule]):
    """Layer types, in any letter case, and a decorator that adds or replaces them."""

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}

    def __call__(
        self, *types: str, params: str = "", ignore: str = ""
    ) -> Callable[[Function], Function]:
        """Register a function for the layer `types`.

        Its positional arguments are the layer's input tensors, after an optional first one named
        `layer`. Its keyword-only arguments are the layer's fields, with their types and defaults.
        `params` names the Caffe blocks that hold those fields, where that is not `<type>_param`.
        `ignore` names the fields that have no effect on the result. Both are space-separated.
        """

        def register(function: Function) -> Function:
            rule = Rule(types, function, tuple(params.split()), frozenset(ignore.split()))
            self._rules.update(dict.fromkeys(map(str.lower, types), rule))
            return function

        return register

    def __getitem__(self, layer_type: str) -> Rule:
        return self._rules[layer_type.lower()]

    def __iter__(self) -> Iterator[str]:
        for key, rule in self._rules.items():
            yield next(name for name in rule.types if name.lower() == key)

    def __len__(self) -> int:
        return len(self._rules)


caffe_layer = Registry()
darknet_layer = Registry()
