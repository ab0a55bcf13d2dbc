"""Choose the nodes that change sides, when each gains or loses by it and each border has a price.

That is a minimum cut, found here by augmenting paths.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeAlias, TypeVar

Item = TypeVar("Item", bound=Hashable)
_Network: TypeAlias = defaultdict[Hashable, defaultdict[Hashable, float]]

_STAYING = object()


def best_region(
    gains: Mapping[Item, float], borders: Iterable[tuple[Collection[Item | None], float]]
) -> set[Item]:
    """Maximise the chosen items' gains, less the price of each group that the choice divides.

    A member of a group that has no entry in `gains` is never chosen.
    """
    room: _Network = defaultdict(lambda: defaultdict(float))
    for item, gain in gains.items():
        room[item][_STAYING] = max(0, -gain)
    for members, price in borders:
        entrance, exit_ = object(), object()
        room[entrance][exit_] = price
        for member in members:
            vertex = member if member in gains else _STAYING
            room[vertex][entrance] = room[exit_][vertex] = math.inf
    chosen: set[Hashable] = set()
    for item, gain in gains.items():
        while gain > 0:
            reached = _search(room, item, chosen)
            if _STAYING not in reached:
                chosen.update(reached)
                break
            gain -= _augment(room, reached, gain)
    return {item for item in gains if item in chosen}


def _search(room: _Network, start: Hashable, closed: set[Hashable]) -> dict[Hashable, Hashable]:
    """Walk breadth first along edges with room; map each vertex to the one it was reached from."""
    reached, queue = {start: start}, [start]
    for vertex in queue:
        for other, left in room[vertex].items():
            if left > 0 and other not in reached and other not in closed:
                reached[other] = vertex
                if other is _STAYING:
                    return reached
                queue.append(other)
    return reached


def _augment(room: _Network, reached: Mapping[Hashable, Hashable], most: float) -> float:
    edges: list[tuple[Hashable, Hashable]] = []
    vertex: Hashable = _STAYING
    while reached[vertex] is not vertex:
        edges.append((reached[vertex], vertex))
        vertex = reached[vertex]
    flow = min(most, *(room[tail][head] for tail, head in edges))
    for tail, head in edges:
        room[tail][head] -= flow
        room[head][tail] += flow
    return flow
