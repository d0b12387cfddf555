"""Genes as a strategy declares them. Read through `self`, each is a series for the rules to use."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Generic, Self, TypeVar, overload

import numpy as np

from features.errors import at_users_line, user_error
from features.genes.categorical import Chosen, Switch
from features.genes.domain import Domain, Param, count_bars
from features.graph.expression import Expression
from features.graph.node import gene
from features.series import Series
from ohlcv.timeframes import format_duration, parse_duration

Value = TypeVar("Value", bound=Expression, covariant=True)


class Gene(ABC, Generic[Value]):
    """A parameter that the search may tune."""

    @abstractmethod
    def _domain(self, name: str, bar_length: int) -> Domain:
        """The values that it can take on bars of this length."""

    @cached_property
    def _domains(self) -> dict[tuple[str, int], Domain]:
        return {}

    def _known_domain(self, name: str, bar_length: int) -> Domain:
        """`_domain`, worked out only once, since a declaration never changes."""
        if (key := (name, bar_length)) not in self._domains:
            self._domains[key] = self._domain(name, bar_length)
        return self._domains[key]

    @abstractmethod
    def _expression(self, name: str) -> Value:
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
            raise user_error(
                "A parameter has no value where it is declared. Declare it in the class body, and "
                "compute with it inside rules, as self.name."
            )

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_a_value
        __truediv__ = __rtruediv__ = __floordiv__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_value


class _NumberGene(Gene[Series]):
    def _expression(self, name: str) -> Series:
        return Series(gene(name))


@dataclass(frozen=True)
class Int(_NumberGene):
    """A whole number from `low` to `high`, both included. `default` is the middle unless given."""

    low: int
    high: int
    _: KW_ONLY
    default: int | None = None
    step: int = 1

    def __post_init__(self) -> None:
        _check_numbers(self, self.low, self.high, self.default)
        _check_step(self.step, self.low, self.high)
        if any(value % 1 for value in (self.low, self.high, self.default or 0, self.step)):
            raise user_error("Int takes whole numbers. For fractions, use Float.")
        _check_on_a_step(self.default, self._domain("", 1))

    def _domain(self, name: str, bar_length: int) -> Domain:
        default = (self.low + self.high) // 2 if self.default is None else self.default
        low, high, step = float(self.low), float(self.high), float(self.step)
        domain = Domain(
            name, low, high, float(default), whole=True, step=step if step > 1 else None
        )
        return domain.between(low, high)


@dataclass(frozen=True)
class Float(_NumberGene):
    """A number from `low` to `high`, both included. `default` is the middle unless given.

    With `step` it takes only low, low + step and so on. With `log` each factor of ten gets the
    same share of the search.
    """

    low: float
    high: float
    _: KW_ONLY
    default: float | None = None
    step: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        _check_numbers(self, self.low, self.high, self.default)
        if self.log and self.step is not None:
            raise user_error("A Float is on a log scale or in steps, not both. Leave one out.")
        if self.log and self.low <= 0:
            raise user_error(f"A log scale cannot start at {self.low}. Give a low bound above 0.")
        if self.step is not None:
            _check_step(self.step, self.low, self.high)
            _check_on_a_step(self.default, self._domain("", 1))

    def _domain(self, name: str, bar_length: int) -> Domain:
        low, high = float(self.low), float(self.high)
        middle = float(f"{math.sqrt(low * high):.12g}") if self.log else (low + high) / 2
        default = middle if self.default is None else float(self.default)
        step = None if self.step is None else float(self.step)
        return Domain(name, low, high, default, step=step, log=bool(self.log)).between(low, high)


@dataclass(frozen=True)
class Duration(_NumberGene):
    """A length of time, such as "12h" to "48h". In the rules it is that many bars."""

    low: str | timedelta
    high: str | timedelta
    _: KW_ONLY
    default: str | timedelta | None = None

    def __post_init__(self) -> None:
        with at_users_line("For a number of bars, use Int."):
            low, high, default = self._lengths()
        _check_order(low, high, default, [format_duration(n) for n in (low, high, default)])

    def _domain(self, name: str, bar_length: int) -> Domain:
        low, high, default = (float(count_bars(n, bar_length)) for n in self._lengths())
        return Domain(name, low, high, default, whole=True, bar_length=bar_length)

    def _lengths(self) -> tuple[int, int, int]:
        low, high = parse_duration(self.low), parse_duration(self.high)
        default = (low + high) // 2 if self.default is None else parse_duration(self.default)
        return low, high, default


@dataclass(frozen=True, init=False)
class Choice(Gene[Chosen]):
    """One of a list of numbers or names. `default` is the first unless given."""

    options: tuple[Param, ...]
    default: Param

    def __init__(self, options: Iterable[Param], *, default: Param | None = None) -> None:
        # A set has no order, so a seed would not give one result.
        if isinstance(options, str | set | frozenset) or not isinstance(options, Iterable):
            raise user_error("Choice takes a list, as in Choice([10, 20, 50]).")
        listed = tuple(o.item() if isinstance(o, np.generic) else o for o in options)
        if not listed or not all(isinstance(o, str | bool) or _is_finite(o) for o in listed):
            raise user_error("Choice takes a list of one or more numbers or names.")
        if min(len(set(listed)), len(set(map(str, listed)))) < len(listed):
            raise user_error("This Choice lists an option twice. List each once.")
        if default is not None and default not in listed:
            raise user_error(
                f"The default {default!r} is not among the options. Add it, or pick one."
            )
        object.__setattr__(self, "options", listed)
        object.__setattr__(self, "default", listed[0] if default is None else default)

    def _domain(self, name: str, bar_length: int) -> Domain:
        last, default = len(self.options) - 1.0, float(self.options.index(self.default))
        return Domain(name, 0.0, last, default, whole=True, options=self.options)

    def _expression(self, name: str) -> Chosen:
        return Chosen(name, self.options)


@dataclass(frozen=True, kw_only=True)
class Bool(Gene[Switch]):
    """On or off. `default` is on unless given."""

    default: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.default, bool | np.bool_):
            raise user_error(f"The default of a Bool is True or False, not {self.default!r}.")

    def _domain(self, name: str, bar_length: int) -> Domain:
        return Domain(name, 0.0, 1.0, float(self.default), whole=True, options=(False, True))

    def _expression(self, name: str) -> Switch:
        return Switch((Series(gene(name)) > 0.5)._node)


def _check_step(step: float, low: float, high: float) -> None:
    if not _is_finite(step) or step <= 0:
        raise user_error(f"A step must be a number above 0, not {step!r}.")
    if low < high and step > (high - low) * (1 + 1e-9):
        raise user_error(
            f"A step of {step} does not fit between {low} and {high}. Make it smaller."
        )
    if step != 1 and step < 1e-12 * max(abs(low), abs(high)):
        raise user_error(f"A step of {step} is too small to tell values apart. Leave it out.")


def _check_on_a_step(default: float | None, domain: Domain) -> None:
    if default is not None and domain.step and abs(default - domain.default) > 1e-9 * domain.step:
        raise user_error(
            f"The default {default} is not among the values, {domain.describe()}. The nearest is "
            f"{domain.decode(domain.default)}."
        )


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_numbers(gene: object, low: float, high: float, default: float | None) -> None:
    values = (low, high, low if default is None else default)
    for value in values:
        if not _is_finite(value):
            hint = " For lengths of time, use Duration." if isinstance(value, str) else ""
            raise user_error(f"{type(gene).__name__} takes finite numbers, not {value!r}.{hint}")
    _check_order(*values, [str(value) for value in values])


def _check_order(low: float, high: float, default: float, shown: list[str]) -> None:
    if low > high:
        raise user_error(f"The low bound {shown[0]} is above the high bound {shown[1]}. Swap them.")
    if not low <= default <= high:
        raise user_error(
            f"The default {shown[2]} is outside its bounds, {shown[0]} to {shown[1]}. Move it "
            "inside, or widen them."
        )
