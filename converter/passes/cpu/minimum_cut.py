"""Choose a subset by a minimum cut, found with augmenting paths (Edmonds and Karp)."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeAlias, TypeVar

Item = TypeVar("Item", bound=Hashable)
_Network: TypeAlias = defaultdict[Hashable, defaultdict[Hashable, float]]

_SINK = object()


def best_subset(
    gains: Mapping[Item, float], borders: Iterable[tuple[Collection[Item | None], float]]
) -> set[Item]:
    """Maximise the chosen items' gains, less the price of each group that the choice divides.

    A member of a group that has no entry in `gains` is never chosen.
    """
    residual: _Network = defaultdict(lambda: defaultdict(float))
    for item, gain in gains.items():
        residual[item][_SINK] = max(0, -gain)
    for members, price in borders:
        entrance, exit_ = object(), object()
        residual[entrance][exit_] = price
        for member in members:
            vertex = member if member in gains else _SINK
            residual[vertex][entrance] = residual[exit_][vertex] = math.inf
    chosen: set[Hashable] = set()
    for item, gain in gains.items():
        while gain > 0:
            reached = _search(residual, item, chosen)
            if _SINK not in reached:
                chosen.update(reached)
                break
            gain -= _augment(residual, reached, gain)
    return {item for item in gains if item in chosen}


def _search(residual: _Network, start: Hashable, closed: set[Hashable]) -> dict[Hashable, Hashable]:
    """Search the residual network breadth first, and map each vertex to its predecessor."""
    reached, queue = {start: start}, [start]
    for vertex in queue:
        for other, left in residual[vertex].items():
            if left > 0 and other not in reached and other not in closed:
                reached[other] = vertex
                if other is _SINK:
                    return reached
                queue.append(other)
    return reached


def _augment(residual: _Network, reached: Mapping[Hashable, Hashable], most: float) -> float:
    edges: list[tuple[Hashable, Hashable]] = []
    vertex: Hashable = _SINK
    while reached[vertex] is not vertex:
        edges.append((reached[vertex], vertex))
        vertex = reached[vertex]
    flow = min(most, *(residual[tail][head] for tail, head in edges))
    for tail, head in edges:
        residual[tail][head] -= flow
        residual[head][tail] += flow
    return flow
