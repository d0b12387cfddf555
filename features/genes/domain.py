"""The values that one gene can take on given bars. Engines and the search hold each as a float."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Real
from typing import TypeAlias

import numpy as np

from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from ohlcv.timeframes import parse_duration

Param: TypeAlias = int | float | str | bool

_SLACK = Fraction(1, 10**9)  # of a step, for a bound that was itself computed in floats


@dataclass(frozen=True)
class Domain:
    name: str
    low: float
    high: float
    default: float
    whole: bool = False
    options: tuple[Param, ...] = ()  # a Choice's; its float is an index into them
    bar_length: int | None = None  # a Duration's; its float is a count of bars
    step: float | None = None  # between values, from `low` on; `high` is one of them
    log: bool = False  # whether positions are uniform in the logarithm
    kept: tuple[float, ...] = ()  # the indices of the options in use, where not all are

    @cached_property
    def size(self) -> float:
        """How many values there are: infinity for a range of reals."""
        if self.low == self.high:
            return 1
        if self.kept:
            return len(self.kept)
        if self.step:
            return self._place(self.high) + 1
        return self.high - self.low + 1 if self.whole else math.inf

    def from_unit(self, position: float) -> float:
        """The value at a position from 0 to 1. Uniform positions give uniform values."""
        if self.size < math.inf:
            return self._nth(min(math.floor(position * self.size), self.size - 1))
        if not 0 < position < 1:
            return self.low if position <= 0 else self.high
        if self.log:
            low, high = math.log(self.low), math.log(self.high)
            value = math.exp(low + position * (high - low))
        else:
            value = self.low + position * (self.high - self.low)
        return min(max(value, self.low), self.high)

    def to_unit(self, value: float) -> float:
        """The inverse of `from_unit`. A discrete value lies in the middle of its share."""
        if self.size < math.inf:
            return (self._place(value) + 0.5) / self.size
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def spread(self, most: int) -> Floats:
        """Every value, or if there are more than `most`, that many from one bound to the other."""
        count = int(min(self.size, most))
        if self.step or self.kept:
            places = np.round(np.linspace(0, self.size - 1, count))
            return np.array([self._nth(place) for place in places.tolist()], dtype=np.float64)
        if self.log:
            return np.clip(np.geomspace(self.low, self.high, count), self.low, self.high)
        values = np.linspace(self.low, self.high, count)
        return np.round(values) if self.whole else values

    def nearest(self, value: float) -> float:
        """The nearest value that the gene can take."""
        value = min(max(value, self.low), self.high)
        return self._nth(self._place(value)) if self.size < math.inf else value

    def pinned(self, value: float) -> Domain:
        return replace(self, low=value, high=value, default=value, step=None, log=False, kept=())

    def between(self, low: float, high: float) -> Domain:
        """With other bounds and the default inside. Steps end at the last one that fits."""
        moved = replace(self, low=low, high=high)
        if self.step:
            steps = (_decimal(high) - _decimal(low)) / _decimal(self.step)
            moved = replace(moved, high=moved._nth(math.floor(steps + _SLACK)))
        return replace(moved, default=moved.nearest(self.default))

    def among(self, indices: Iterable[float]) -> Domain:
        """With only some of its options. They keep their indices, which the rules compare."""
        kept = tuple(sorted(set(indices)))
        default = self.default if self.default in kept else kept[0]
        return replace(self, low=kept[0], high=kept[-1], default=default, kept=kept)

    def encode(self, value: object) -> float:
        """The float for a parameter as a user gives it, text included. Bounds are not checked."""
        if self.options:
            return float(self._option_index(value))
        if isinstance(value, np.timedelta64):  # which NumPy counts among its whole numbers
            value = value.astype("timedelta64[us]").item()
        number = _as_number(value)
        if number is None and self.bar_length and isinstance(value, str | timedelta):
            try:
                return float(count_bars(parse_duration(value), self.bar_length))
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        if number is None or (self.whole and not number.is_integer()):
            wanted = "a whole number" if self.whole else "a finite number"
            also = " of bars or a duration such as 24h" if self.bar_length else ""
            raise InputError(f"{self.name} must be {wanted}{also}, but it is {value!r}.")
        return number

    def decode(self, value: float) -> Param:
        """The parameter as users see it and as it is stored."""
        if self.options:
            return self.options[int(value)]
        return int(value) if self.whole else float(value)

    def describe(self) -> str:
        if self.options:
            return ", ".join(str(self.decode(index)) for index in self.spread(len(self.options)))
        text = f"{self.decode(self.low)} to {self.decode(self.high)}"
        text += " bars" if self.bar_length else ""
        text += f" in steps of {self.decode(self.step)}" if self.step else ""
        return text + (" on a log scale" if self.log else "")

    def _nth(self, place: float) -> float:
        if self.kept:
            return self.kept[int(place)]
        if self.step:
            start, stride, scale = self._exact_steps
            return (start + int(place) * stride) / scale
        return self.low + place

    def _place(self, value: float) -> float:
        """The inverse of `_nth`, for the nearest of the values."""
        if self.kept:
            return min(range(len(self.kept)), key=lambda place: abs(self.kept[place] - value))
        return float(round((value - self.low) / (self.step or 1)))

    @cached_property
    def _exact_steps(self) -> tuple[int, int, int]:
        """`low` and `step` over one denominator, so that three steps of 0.1 are exactly 0.3."""
        low, step = _decimal(self.low), _decimal(self.step or 1)
        scale = math.lcm(low.denominator, step.denominator)
        return int(low * scale), int(step * scale), scale

    def _option_index(self, value: object) -> int:
        number = _as_number(value)
        for index, option in enumerate(self.options):
            if isinstance(option, str):
                found = str(value) == option
            elif isinstance(option, bool):
                found = str(value).lower() == str(option).lower() or number == option
            else:
                found = number == option
            if found:
                return index
        listed = ", ".join(map(str, self.options))
        raise InputError(f"{self.name} must be one of {listed}, but it is {value!r}.")


def count_bars(duration: int, bar_length: int) -> int:
    """The bars in a duration: rounded, halves up, and at least one."""
    return max(1, (2 * duration + bar_length) // (2 * bar_length))


@lru_cache(1024)
def _decimal(number: float) -> Fraction:
    """The number as it was written, not as a float holds it."""
    return Fraction(repr(float(number)))


def _as_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
