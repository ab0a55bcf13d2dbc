"""A few values that were used lately. It has no lock, which a fork could leave held."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, room: int) -> None:
        self.room = room
        self.items: dict[Hashable, tuple[T, int]] = {}

    def get(self, key: Hashable) -> T | None:
        return item[0] if (item := self.items.get(key)) else None

    def put(self, key: Hashable, value: T, cost: int = 1) -> None:
        """Add or refresh a value, and drop the oldest until the costs of the rest fit."""
        self.items.pop(key, None)
        self.items[key] = value, cost
        room = self.room
        for other, (_, its_cost) in reversed(list(self.items.items())):
            if (room := room - its_cost) < 0 and other != key:
                self.items.pop(other, None)
