"""Try the fastest placement, and give up as little of it as the drift demands."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ortops.converter.graph import Tensor
from ortops.converter.passes.precision.drift import Baseline, Drift
from ortops.converter.passes.precision.int8.operations import Operation, tensors_of
from ortops.converter.passes.precision.int8.placement import Placement
from ortops.converter.passes.precision.int8.ranges import choose_grids
from ortops.converter.passes.precision.int8.sensitivity import sensitivities
from ortops.converter.passes.precision.int8.writing import quantize, store_in_bytes
from ortops.converter.passes.precision.statistics import Observed
from ortops.converter.passes.precision.storage import round_to_halves

log = logging.getLogger("ortops")

_RETREATS = 3
_AIM = 0.85  # of the tolerated drift, since the next attempt's can only be estimated
_STORAGE_SHARE = 0.5  # of it too: stored weights save no time
_WORTH_STORING = 0.05  # of all weights


@dataclass(frozen=True)
class Attempt:
    model: ir.Model
    computed: Sequence[Operation]  # on integers
    stored: Sequence[Operation]  # in float32, from weights that the file holds as int8
    drift: Drift

    @property
    def noise(self) -> float:
        """The square of the drift, since independent noises add up so. 1 is tolerated."""
        return min(self.drift.excess, 1e3) ** 2


@dataclass(frozen=True)
class Search:
    model: ir.Model
    operations: Sequence[Operation]
    seen: Observed
    baseline: Baseline
    portable: bool

    def attempt(self, computed: Sequence[Operation], stored: Sequence[Operation] = ()) -> Attempt:
        twin = self.model.clone()
        store_in_bytes(twin, stored, self.seen)
        quantize(twin, computed, self.seen, symmetric=self.portable)
        round_to_halves(twin.graph)
        return Attempt(twin, computed, stored, self.baseline.compare(twin))

    def compute(self, able: Sequence[Operation], runs: int) -> Attempt:
        """Choose what runs on integers. Up to `runs` stretches may be tried alone."""
        placement = Placement(able, self.seen, portable=self.portable)
        latest = self.attempt(placement.choose())
        if latest.noise <= 1 or not latest.computed:
            return latest
        log.info("Finding the sensitive layers")
        noises, budget = self._blame(latest, runs), _AIM**2
        for _ in range(_RETREATS):
            latest = self.attempt(placement.within(noises, budget))
            if latest.noise <= 1 or not latest.computed:
                return latest
            expected = sum(noises.get(x, 0) for x in tensors_of(latest.computed))
            budget = _AIM**2 * expected / latest.noise
        return self.attempt([])

    def _blame(self, whole: Attempt, runs: int) -> dict[Tensor, float]:
        """Share the noise among the tensors: by trial among stretches, by estimate within each."""
        computed, weights = whole.computed, sensitivities(self.operations, self.seen)
        estimates = {
            x: float(weights[x] @ np.square(grid.step / grid.gains)) + 1e-30
            for x, grid in choose_grids(computed, self.seen, symmetric=self.portable).items()
        }
        noises, runs = dict.fromkeys(estimates, 0.0), min(runs, len(computed))
        for index in range(runs):
            stretch = computed[index * len(computed) // runs : (index + 1) * len(computed) // runs]
            noise = (self.attempt(stretch) if runs > 1 else whole).noise + 1e-6
            total = sum(estimates[x] for x in tensors_of(stretch))
            for x in tensors_of(stretch):
                noises[x] = max(noises[x], noise * estimates[x] / total)
        scale = whole.noise / sum(noises.values())
        return {x: noise * scale for x, noise in noises.items()}

    def store(self, best: Attempt, layers: Sequence[Operation]) -> Attempt:
        """Hold the other layers' weights in int8 too: all, or the larger half, or quarter."""
        sizes = {each: each.filters.weights.size for each in layers if each.filters}
        rest = [each for each in sizes if each not in best.computed]
        rest.sort(key=sizes.__getitem__, reverse=True)
        tolerated = min(1, best.noise + _STORAGE_SHARE**2) if best.computed else 1
        for count in dict.fromkeys(math.ceil(len(rest) / part) for part in (1, 2, 4)):
            if sum(sizes[each] for each in rest[:count]) < _WORTH_STORING * sum(sizes.values()):
                break
            if (smaller := self.attempt(best.computed, rest[:count])).noise <= tolerated:
                return smaller
        return best
