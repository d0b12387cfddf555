"""The values that one gene can take on given bars. Engines and the search hold each as a float."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import TypeAlias

import numpy as np

from ohlcv.candles import Floats
from ohlcv.clock import parse_duration
from ohlcv.errors import InputError

Param: TypeAlias = int | float | str | bool


@dataclass(frozen=True)
class Domain:
    name: str
    low: float
    high: float
    default: float
    whole: bool = False
    options: tuple[Param, ...] = ()  # a Choice's; its float is an index into them
    bar_length: int | None = None  # a Duration's; its float is a count of bars

    @property
    def size(self) -> float:
        """How many values there are: infinity for a range of reals."""
        if self.low == self.high:
            return 1
        return self.high - self.low + 1 if self.whole else math.inf

    def from_unit(self, position: float) -> float:
        """The value at a position from 0 to 1. Uniform positions give uniform values."""
        if self.whole:
            return min(self.low + math.floor(position * self.size), self.high)
        return min(max(self.low + position * (self.high - self.low), self.low), self.high)

    def to_unit(self, value: float) -> float:
        """The inverse of `from_unit`. A discrete value lies in the middle of its share."""
        if self.whole or self.size == 1:
            return (value - self.low + 0.5) / self.size
        return (value - self.low) / (self.high - self.low)

    def spread(self, most: int) -> Floats:
        """Every value, or if there are more than `most`, that many from one bound to the other."""
        values = np.linspace(self.low, self.high, int(min(self.size, most)))
        return np.round(values) if self.whole else values

    def pinned(self, value: float) -> Domain:
        return replace(self, low=value, high=value, default=value)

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
            return ", ".join(map(str, self.options[int(self.low) : int(self.high) + 1]))
        unit = " bars" if self.bar_length else ""
        return f"{self.decode(self.low)} to {self.decode(self.high)}{unit}"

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


def _as_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
