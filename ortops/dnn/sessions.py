"""Keep few sessions however a net's inputs and outputs change, and share them between its loads."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from ortops.core.layer_table import LayerTable, Pin
from ortops.dnn import opencv
from ortops.dnn.building import Built, Pattern, Recipe, build
from ortops.dnn.devices import Placement
from ortops.dnn.recent import Recent
from ortops.dnn.source import NetSource
from ortops.ops.op import Array

Shapes = tuple[tuple[int, ...], ...]

RUN_ERRORS = (Fail, InvalidArgument, RuntimeException)
_MOST_PLANS = 4
_MOST_SESSIONS = 8  # of one plan, where the net cannot take symbols
_KEPT_BYTES = 512 << 20  # of the files of nets that the program may load again
_MOST_KEPT = 8

kept: Recent["Sessions"] = Recent(_KEPT_BYTES)


class Sessions:
    """Runs a net for any outputs, with a plan for each set of them that is asked for."""

    def __init__(self, placement: Placement, threads: int, key: object) -> None:
        self.placement, self.threads, self.key = placement, threads, key
        self.plans: dict[frozenset[Pin], Plan] = {}

    @classmethod
    def of(cls, source: NetSource, placement: Placement) -> "Sessions":
        threads = opencv.thread_limit()
        if source.classes:  # each net has instances of its own
            return cls(placement, threads, None)
        key = source.identity, placement, threads
        sessions = kept.get(key) or cls(placement, threads, key)
        kept.put(key, sessions, max(source.size, _KEPT_BYTES // _MOST_KEPT))
        return sessions

    def plan(self, table: LayerTable, pins: Sequence[Pin]) -> "Plan":
        wanted = frozenset(pins)
        if plan := self.plans.get(wanted):
            return plan
        if len(plans := dict(self.plans)) >= _MOST_PLANS:
            # Evicting would make a program that cycles through its layers convert on every call.
            for outputs, plan in plans.items():
                if wanted <= outputs:
                    return plan
            wanted, plans = wanted.union(*plans), {}
        self.plans = plans | {wanted: (plan := Plan(self, table, wanted))}
        return plan


class Plan:
    """The sessions for one set of outputs.

    The first has symbols for the batch, height and width, so that no later frame has to wait for
    a conversion. Only a net that cannot take them all gets more.
    """

    def __init__(self, owner: Sessions, table: LayerTable, pins: frozenset[Pin]) -> None:
        self.placement, self.threads, self.key = owner.placement, owner.threads, owner.key
        self.outputs = tuple(sorted({table.rows[layer - 1].outputs[port] for layer, port in pins}))
        self.inputs = tuple(table.inputs_of({layer for layer, _ in pins}))
        self.sessions: Recent[Built] = Recent(_MOST_SESSIONS)
        self.refused: set[Pattern] = set()
        self.first: Shapes = ()
        self.last: tuple[Shapes, Built] | None = None

    def run(
        self, source: NetSource, outputs: Sequence[str], inputs: Mapping[str, Array]
    ) -> tuple[list[Array], Built]:
        try:
            feed = {name: inputs[name] for name in self.inputs}
        except KeyError as name:
            text = f"the input {name} is not set; call setInput first"
            raise opencv.error(text, code=opencv.ASSERTION) from None
        shapes = tuple([x.shape for x in feed.values()])
        if (last := self.last) and last[0] == shapes:
            return list(last[1].session.run(outputs, feed)), last[1]
        self.first = self.first or shapes
        built = self.sessions.get(shapes) or self._shared(source, shapes)
        if built and not built.recipe.is_fixed:
            # If these sizes do not suit it, a fixed conversion works or says what is wrong.
            with contextlib.suppress(*RUN_ERRORS):
                results = list(built.session.run(outputs, feed))
                self.last = shapes, built
                return results, built
        built = self._session(source, shapes, shapes)
        assert built
        self.last = shapes, built
        return list(built.session.run(outputs, feed)), built

    def _shared(self, source: NetSource, shapes: Shapes) -> Built | None:
        patterns = _patterns(shapes, self.first, source.table.ties_size)
        return next(filter(None, (self._session(source, p, shapes) for p in patterns)), None)

    def _session(self, source: NetSource, pattern: Pattern, shapes: Shapes) -> Built | None:
        if pattern in self.refused:
            return None
        recipe = Recipe(self.inputs, self.outputs, pattern, self.placement, self.threads)
        if not (built := self.sessions.get(pattern) or build(source, recipe, shapes)):
            self.refused.add(pattern)
            return None
        self.sessions.put(pattern, built)
        if built.notes["side_files"]:  # the next load must look at them again
            kept.items.pop(self.key, None)
        return built


def _patterns(shapes: Shapes, first: Shapes, ties_size: bool) -> Iterator[Pattern]:
    """The patterns with symbols to try for these shapes, the widest first."""

    def pattern(batch: bool, sides: bool, channels: bool) -> Pattern:
        return tuple(
            tuple(
                f"in{i}_{axis}" if (batch, channels, sides)[min(axis, 2)] else size
                for axis, size in enumerate(shape)
            )
            for i, shape in enumerate(shapes)
        )

    def differ(axes: slice) -> bool:
        return any(new[axes] != old[axes] for new, old in zip(shapes, first, strict=True))

    sides, channels = not ties_size or differ(slice(2, None)), differ(slice(1, 2))
    choices = [(True, sides, channels), (False, sides, channels), (True, False, False)]
    return (found for choice in choices if (found := pattern(*choice)) != shapes)
