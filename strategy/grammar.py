"""What a discovery builds rules from, and what a discovered strategy says of its origin.

A `Block` is an indicator as source code. Each of its values gives a `Measure`, and a measure that
is above or below one of its levels is a `Test`: one condition of a rule.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from features.errors import user_error
from ohlcv.timeframes import to_instant


@dataclass(frozen=True)
class Block:
    """A series with levels, or else a condition with its opposite. The two never hold together."""

    name: str
    family: str
    code: str  # of `bars`, with {0} for a value
    values: tuple[int | str, ...] = ("",)  # whole numbers are windows, which become genes
    levels: tuple[tuple[float, ...], ...] = ()  # for each value, in order
    opposite: tuple[str, str] | None = None  # a name and code
    # Whether a short side takes the mirror image. Its levels then lie evenly about the middle one.
    directional: bool = False
    tails: int = 0  # so many levels at each end are so rarely passed that nothing else is tested


class Measure(NamedTuple):
    block: Block
    value: int | str
    levels: tuple[float, ...]  # a condition has one, with itself above and its opposite below

    @property
    def label(self) -> str:
        return self.named(self.block.name)

    @property
    def places(self) -> range:
        """Of its levels, counted from the middle one, so that a mirror image only changes signs."""
        first = -((len(self.levels) - 1) // 2)
        return range(first, first + len(self.levels))

    def named(self, name: str) -> str:
        value = str(self.value).replace('", "', "-").replace('"', "")
        return f"{name}({value})" if value else name


class Test(NamedTuple):
    measure: Measure
    above: bool
    place: int

    @property
    def level(self) -> float:
        return self.measure.levels[self.measure.places.index(self.place)]

    @property
    def mirrored(self) -> Test:
        turns = self.measure.block.directional
        return Test(self.measure, not self.above, -self.place) if turns else self

    def __str__(self) -> str:
        measure = self.measure
        if opposite := measure.block.opposite:
            return measure.label if self.above else measure.named(opposite[0])
        return f"{measure.label} {'>' if self.above else '<'} {self.level:g}"


@dataclass(frozen=True)
class Grammar:
    blocks: tuple[Block, ...]
    conditions: int  # the most in an entry
    original: str | None = None  # the class whose entry gets them, if a strategy is improved

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        """The directional ones first."""
        return tuple(
            Measure(block, value, block.levels[place] if block.levels else (0,))
            for block in sorted(self.blocks, key=lambda block: not block.directional)
            for place, value in enumerate(block.values)
        )

    @cached_property
    def tests(self) -> tuple[Test, ...]:
        return tuple(
            Test(measure, above, place)
            for measure in self.measures
            for above in (True, False)
            for place in measure.places[:: 1 if above else -1][measure.block.tails :]
        )


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Which bars a strategy's rules were discovered on. Those bars can no longer test them."""

    start: str
    end: str
    data: str = ""
    run: str = ""
    backtests: int = 0

    def __post_init__(self) -> None:
        try:
            _ = self.span
        except (TypeError, ValueError):
            raise user_error(
                'The start and end of an Origin are times, such as "2024-12-01T17:00:00Z".'
            ) from None

    @property
    def span(self) -> tuple[int, int]:
        start, end = (to_instant(datetime.fromisoformat(each)) for each in (self.start, self.end))
        return start, end

    def overlaps(self, first: int, last: int) -> bool:
        start, end = self.span
        return first <= end and last >= start
