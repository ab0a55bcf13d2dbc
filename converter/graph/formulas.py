"""A symbolic size is named by the formula that gives it from an input's, such as `(H+31)//32`.

Runtimes then see which maps are the same size, and fuse their sums as they do at fixed sizes.
"""

from __future__ import annotations

import bisect
import functools
import math
import re
from dataclasses import dataclass

_NAME = re.compile(
    r"(?:(?P<factor>\d+)\*)?\(*(?P<symbol>[^\W\d]\w*)(?P<offset>[+-]\d+)?\)?"
    r"(?://(?P<divisor>\d+)\)?)?(?P<addend>[+-]\d+)?"
)
_LONGEST_PERIOD = 4096


@dataclass(frozen=True)
class Formula:
    """factor * ((symbol + offset) // divisor) + addend, with 0 <= offset < divisor."""

    symbol: str
    offset: int = 0
    divisor: int = 1
    factor: int = 1
    addend: int = 0

    @staticmethod
    @functools.lru_cache(4096)
    def parse(name: str | None) -> Formula | None:
        if not (parts := _NAME.fullmatch(name or "")):
            return None
        if parts["factor"] and not parts["divisor"]:  # as in 2*H+1
            scaled = Formula(parts["symbol"], factor=int(parts["factor"]))
            return scaled + int(parts["offset"] or 0)
        inner = (Formula(parts["symbol"]) + int(parts["offset"] or 0)) // int(parts["divisor"] or 1)
        found = inner and inner * int(parts["factor"] or 1)
        found = found and found + int(parts["addend"] or 0)
        return found if str(found) == name else None  # another tool's name may only look like ours

    def __str__(self) -> str:
        def signed(number: int) -> str:
            return f"{number:+}" if number else ""

        if self.divisor == 1:
            return f"{self.factor}*" * (self.factor > 1) + self.symbol + signed(self.addend)
        offset = self.offset + (self.addend * self.divisor if self.factor == 1 else 0)
        quotient = f"({self.symbol}{offset:+})" if offset else self.symbol
        quotient += f"//{self.divisor}"
        return quotient if self.factor == 1 else f"{self.factor}*({quotient}){signed(self.addend)}"

    def __add__(self, number: int) -> Formula:
        return Formula(self.symbol, self.offset, self.divisor, self.factor, self.addend + number)

    def __mul__(self, number: int) -> Formula | None:
        scaled = self.factor * number, self.addend * number
        return Formula(self.symbol, self.offset, self.divisor, *scaled) if number > 0 else None

    def __floordiv__(self, number: int) -> Formula | None:
        if number > 0 and self.factor % number == 0:
            scaled = self.factor // number, self.addend // number
            return Formula(self.symbol, self.offset, self.divisor, *scaled)
        if number <= 0 or number % self.factor:
            return None
        divisor = self.divisor * (number // self.factor)
        addend, offset = divmod(self.offset + self.addend // self.factor * self.divisor, divisor)
        return Formula(self.symbol, offset, divisor, 1, addend)

    def at(self, size: int) -> int:
        return (size + self.offset) // self.divisor * self.factor + self.addend

    def first_reaching(self, value: int) -> int:
        """Return the least size of the symbol at which this is at least `value`."""
        return bisect.bisect_left(range(2**62), value, 1, key=self.at)

    def covers(self, other: Formula, start: int) -> bool:
        """Whether this is at least `other` at every size from `start` on."""
        period = math.lcm(self.divisor, other.divisor)
        if self.symbol != other.symbol or period > _LONGEST_PERIOD:
            return self == other
        keeps_up = self.factor * other.divisor >= other.factor * self.divisor
        return keeps_up and all(self.at(n) >= other.at(n) for n in range(start, start + period))
