"""Genes as a strategy declares them. Read through `self`, each is a series for the rules to use."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Generic, Self, TypeVar, overload

import numpy as np

from features.domain import Domain, Param, count_bars
from features.graph import Node, Op
from features.mistakes import mistake
from features.series import Condition, Expression, Number, Series, as_condition, select
from ohlcv.clock import format_duration, parse_duration
from ohlcv.errors import InputError, suggest

Value = TypeVar("Value", bound=Expression, covariant=True)


class Gene(ABC, Generic[Value]):
    """A parameter that the search may tune."""

    @abstractmethod
    def domain(self, name: str, bar_length: int) -> Domain:
        """The values that it can take on bars of this length."""

    @abstractmethod
    def expression(self, name: str) -> Value:
        """What the rules get when they read it."""

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...
    def __get__(self, instance: object, owner: type) -> Self | Value:
        # Tracing puts each gene's expression on the instance, where Python looks first.
        return self

    if not TYPE_CHECKING:

        def _not_a_value(self, *_):
            raise mistake(
                "A gene has no value where it is declared. Declare it in the class body, and "
                "compute with it inside rules, as self.name."
            )

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_a_value
        __truediv__ = __rtruediv__ = __floordiv__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_value


class _NumberGene(Gene[Series]):
    def expression(self, name: str) -> Series:
        return Series(Node(Op.GENE, value=name))


@dataclass(frozen=True)
class Int(_NumberGene):
    """A whole number from `low` to `high`, both included. The default default is the middle."""

    low: int
    high: int
    _: KW_ONLY
    default: int | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, self.low, self.high, self.default)
        if any(value % 1 for value in (self.low, self.high, self.default or 0)):
            raise mistake("Int takes whole numbers. For fractions, use Float.")

    def domain(self, name: str, bar_length: int) -> Domain:
        default = (self.low + self.high) // 2 if self.default is None else self.default
        return Domain(name, float(self.low), float(self.high), float(default), whole=True)


@dataclass(frozen=True)
class Float(_NumberGene):
    """A number from `low` to `high`, both included. The default default is the middle."""

    low: float
    high: float
    _: KW_ONLY
    default: float | None = None

    def __post_init__(self) -> None:
        _check_numbers(self, self.low, self.high, self.default)

    def domain(self, name: str, bar_length: int) -> Domain:
        default = (self.low + self.high) / 2 if self.default is None else self.default
        return Domain(name, float(self.low), float(self.high), float(default))


@dataclass(frozen=True)
class Duration(_NumberGene):
    """A length of time, such as "12h" to "48h". In the rules it is that many bars."""

    low: str | timedelta
    high: str | timedelta
    _: KW_ONLY
    default: str | timedelta | None = None

    def __post_init__(self) -> None:
        try:
            low, high, default = self._lengths()
        except InputError as error:
            raise mistake(f"{error} For a number of bars, use Int.") from None
        _check_order(low, high, default, [format_duration(n) for n in (low, high, default)])

    def domain(self, name: str, bar_length: int) -> Domain:
        low, high, default = (float(count_bars(n, bar_length)) for n in self._lengths())
        return Domain(name, low, high, default, whole=True, bar_length=bar_length)

    def _lengths(self) -> tuple[int, int, int]:
        low, high = parse_duration(self.low), parse_duration(self.high)
        return (
            low,
            high,
            (low + high) // 2 if self.default is None else parse_duration(self.default),
        )


class Chosen(Series):
    """A Choice in the rules: a number if its options are numbers, and comparable with `==`."""

    _name: str
    _options: tuple[Param, ...]

    def __init__(self, name: str, options: tuple[Param, ...]) -> None:
        vars(self).update(_name=name, _options=options, _windows=frozenset())

    @property
    def _node(self) -> Node:
        numbers = [float(option) for option in self._options if not isinstance(option, str)]
        if len(numbers) < len(self._options):
            raise mistake(
                f"{self._name} chooses between names, so it is not a number. Compare it with one: "
                f"where(self.{self._name} == {self._options[0]!r}, a, b)."
            )
        return (self._among(numbers, 0) + 0)._node

    def __eq__(self, other: Number | str) -> Condition:  # type: ignore[override]
        if isinstance(other, Expression):
            return super().__eq__(other)
        if other not in self._options:
            hint = suggest(str(other), map(str, self._options))
            raise mistake(f"{self._name} is never {other!r}. {hint}")
        return as_condition(self._index() == self._options.index(other), "This")

    def __ne__(self, other: Number | str) -> Condition:  # type: ignore[override]
        return ~self.__eq__(other)

    def __repr__(self) -> str:
        return f"<Choice {self._name}>"

    def __hash__(self) -> int:
        raise mistake(
            f"{self._name} has no single value while the rules are built, so it cannot be looked "
            f"up. Choose with where(self.{self._name} == {self._options[0]!r}, a, b)."
        )

    def _index(self) -> Series:
        return Series(Node(Op.GENE, value=self._name))

    def _among(self, values: Sequence[Number], first: int) -> Series:
        """The value at the gene's index, by halving, so that many options nest only a little."""
        if len(values) == 1:
            return self._index() * 0 + values[0]
        half = len(values) // 2
        lower, upper = self._among(values[:half], first), self._among(values[half:], first + half)
        return select(self._index() < first + half, lower, upper)


@dataclass(frozen=True, init=False)
class Choice(Gene[Chosen]):
    """One of a list of numbers or names. The default default is the first."""

    options: tuple[Param, ...]
    default: Param

    def __init__(self, options: Iterable[Param], *, default: Param | None = None) -> None:
        # A set has no order, so a seed would not give one result.
        if isinstance(options, str | set | frozenset) or not isinstance(options, Iterable):
            raise mistake("Choice takes a list, as in Choice([10, 20, 50]).")
        listed = tuple(o.item() if isinstance(o, np.generic) else o for o in options)
        if not listed or not all(isinstance(o, str | bool) or _is_finite(o) for o in listed):
            raise mistake("Choice takes a list of one or more numbers or names.")
        if min(len(set(listed)), len(set(map(str, listed)))) < len(listed):
            raise mistake("This Choice lists an option twice. List each once.")
        if default is not None and default not in listed:
            raise mistake(f"The default {default!r} is not among the options. Add it, or pick one.")
        object.__setattr__(self, "options", listed)
        object.__setattr__(self, "default", listed[0] if default is None else default)

    def domain(self, name: str, bar_length: int) -> Domain:
        last, default = len(self.options) - 1.0, float(self.options.index(self.default))
        return Domain(name, 0.0, last, default, whole=True, options=self.options)

    def expression(self, name: str) -> Chosen:
        return Chosen(name, self.options)


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_numbers(gene: object, low: float, high: float, default: float | None) -> None:
    values = (low, high, low if default is None else default)
    for value in values:
        if not _is_finite(value):
            hint = " For lengths of time, use Duration." if isinstance(value, str) else ""
            raise mistake(f"{type(gene).__name__} takes finite numbers, not {value!r}.{hint}")
    _check_order(*values, [str(value) for value in values])


def _check_order(low: float, high: float, default: float, shown: list[str]) -> None:
    if low > high:
        raise mistake(f"The low bound {shown[0]} is above the high bound {shown[1]}. Swap them.")
    if not low <= default <= high:
        raise mistake(
            f"The default {shown[2]} is outside its bounds, {shown[0]} to {shown[1]}. Move it "
            "inside, or widen them."
        )
