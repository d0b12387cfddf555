"""What an indicator with several lines returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from features.errors import unknown_name, user_error

if TYPE_CHECKING:
    from features.series import Condition, Series


class Lines:
    """Named lines, which also unpack in their order."""

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    def _which(self) -> str:
        *some, last = (f".{name}" for name in vars(self))
        return f"Say which: {', '.join(some)} or {last}."

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise unknown_name("line", name, vars(self), remedy=self._which())

        def _not_one_line(self, *_):
            raise user_error(f"This indicator has several lines. {self._which()}")

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_one_line
        __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _not_one_line
        __eq__ = __ne__ = __and__ = __or__ = __invert__ = __abs__ = _not_one_line
        __bool__ = __getitem__ = _not_one_line


@dataclass(frozen=True, eq=False)
class Bands(Lines):
    upper: Series
    middle: Series
    lower: Series


@dataclass(frozen=True, eq=False)
class Macd(Lines):
    line: Series
    signal: Series
    histogram: Series


@dataclass(frozen=True, eq=False)
class Stochastic(Lines):
    k: Series
    d: Series


@dataclass(frozen=True, eq=False)
class Directional(Lines):
    adx: Series
    plus_di: Series
    minus_di: Series


@dataclass(frozen=True, eq=False)
class Supertrend(Lines):
    line: Series
    up: Condition
