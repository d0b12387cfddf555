"""What the rules get when they read a Choice or a Bool."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar, overload

from features.errors import user_error
from features.genes.domain import Param
from features.graph.expression import Expression
from features.graph.node import ZERO, Node, Op, apply, const, gene
from features.series import Condition, Number, Series, Truth, as_condition, as_series, select
from ohlcv.support.errors import suggest

T = TypeVar("T")


class Chosen(Series):
    """A Choice in the rules: a number if its options are numbers, and comparable with `==`."""

    _name: str
    _options: tuple[Param, ...]

    def __init__(self, name: str, options: tuple[Param, ...]) -> None:
        vars(self).update(_name=name, _options=options, _windows=frozenset())

    @cached_property
    def _node(self) -> Node:
        numbers = [float(option) for option in self._options if not isinstance(option, str)]
        if len(numbers) < len(self._options):
            raise user_error(
                f"{self._name} chooses between names, so it is not a number. Compare it with one: "
                f"where(self.{self._name} == {self._options[0]!r}, a, b). Or give each option its "
                f"value with self.{self._name}.pick(...)."
            )
        return _chosen_number(self._name, tuple(map(const, numbers)))

    def __eq__(self, other: Number | str) -> Condition:  # type: ignore[override]
        if isinstance(other, Expression):
            return super().__eq__(other)
        if other not in self._options:
            hint = suggest(str(other), map(str, self._options))
            raise user_error(f"{self._name} is never {other!r}. {hint}")
        return as_condition(self._index() == self._options.index(other), "This")

    def __ne__(self, other: Number | str) -> Condition:  # type: ignore[override]
        return ~self.__eq__(other)

    def __repr__(self) -> str:
        return f"<Choice {self._name}>"

    def __hash__(self) -> int:
        raise user_error(
            f"{self._name} has no single value while the rules are built, so it cannot be looked "
            f"up. Choose with where(self.{self._name} == {self._options[0]!r}, a, b)."
        )

    @overload
    def pick(self, table: Mapping[Any, Condition] = ..., /, **named: Condition) -> Condition: ...
    @overload
    def pick(self, table: Mapping[Any, Number] = ..., /, **named: Number) -> Series: ...
    def pick(self, table: object = None, /, **named: object) -> Expression:
        """The series, or the condition, that is given for the chosen option.

        Give one for each option: `pick(sma=a, ema=b)`, or `pick({10: a, 20: b})`.
        """
        given = self._in_order({} if table is None else table, named)
        roles = [f"What pick gets for {option!r}" for option in self._options]
        truths = [isinstance(value, Condition | bool) for value in given]
        index = self._index()
        if not any(truths):
            series = list(map(as_series, given, roles))
            return _bisect(series, lambda at, a, b: select(index < at, a, b))
        if not all(truths):
            raise user_error(
                f"pick gets a condition for {self._options[truths.index(True)]!r}, but not for "
                f"{self._options[truths.index(False)]!r}. Give only conditions, or only numbers "
                "and series."
            )
        conditions = list(map(as_condition, given, roles))
        return _bisect(conditions, lambda at, a, b: ((index < at) & a) | (~(index < at) & b))

    def _in_order(self, table: object, named: Mapping[str, object]) -> list[object]:
        if not isinstance(table, Mapping):
            raise user_error(
                "pick takes its options by name, as in pick(sma=a, ema=b), or as a dict, as in "
                "pick({10: a, 20: b})."
            )
        given: dict[object, object] = {}
        for option, value in (*table.items(), *named.items()):
            if option not in self._options:
                hint = suggest(str(option), map(str, self._options))
                raise user_error(f"{self._name} has no option {option!r}. {hint}")
            if option in given:
                raise user_error(f"pick gets {option!r} twice. Give each option once.")
            given[option] = value
        if absent := [repr(option) for option in self._options if option not in given]:
            raise user_error(
                f"pick gets nothing for {', '.join(absent)}. Give it something for each option "
                f"of {self._name}."
            )
        return [given[option] for option in self._options]

    def _index(self) -> Series:
        return Series(gene(self._name))


def _bisect(values: Sequence[T], either: Callable[[int, T, T], T], first: int = 0) -> T:
    """The value at a gene's index, by halving, so that many options nest only a little.

    `either(at, a, b)` is `a` where the index is below `at`, and else `b`.
    """
    if not (half := len(values) // 2):
        return values[0]
    lower = _bisect(values[:half], either, first)
    return either(first + half, lower, _bisect(values[half:], either, first + half))


@lru_cache(256)
def _chosen_number(name: str, numbers: tuple[Node, ...]) -> Node:
    index = gene(name)
    leaves = [apply(Op.ADD, apply(Op.MUL, index, ZERO), number) for number in numbers]
    root = _bisect(leaves, lambda at, a, b: apply(Op.SELECT, apply(Op.LT, index, const(at)), a, b))
    return apply(Op.ADD, root, ZERO)


class Switch(Condition):
    """A Bool in the rules: a condition that is true at every bar, or at none."""

    def requires(self, condition: Truth) -> Condition:
        """The condition when this is on. When it is off, true, even where that is unknown."""
        return ~self | as_condition(condition, "The argument of requires()")
