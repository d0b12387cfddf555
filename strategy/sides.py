"""`Long`, `Short` and `Portfolio`, as a strategy's rules return them."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce as fold
from operator import or_
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, TypeAlias, TypeVar, cast

from features.errors import StrategyError, calling_site, unknown_name, user_error
from features.graph.expression import Expression
from features.graph.node import Node, Op, apply, reads_open_trade
from features.graph.tables import lift
from features.graph.tracing import note_site
from features.series import (
    Condition,
    Number,
    Series,
    Truth,
    as_condition,
    as_series,
    bar_count,
    constant,
)
from features.trade import MOVING, Stop, Target, for_side
from strategy.rules import Named, Side
from strategy.rungs import Add, Reduce, read_rungs
from strategy.sizing import idle_leverage, outermost, size_side

Levels: TypeAlias = Number | tuple[Number, ...] | list[Number]
Conditions: TypeAlias = Truth | Mapping[str, Truth]

_LONGEST_NAME = 60
_MANAGING = ("exit", "moving_stop", "moving_target")
_INSTEAD = {"stop": "moving_stop", "trail": "moving_stop", "target": "moving_target"}


class Position:
    """When to enter on one side of the market, how much to take, and how to leave.

    `stop` and `target` are prices, and `trail` is a distance in price. All three keep the values
    that they had at the signal. `max_bars` counts the entry bar.

    `moving_stop` and `moving_target` are prices that are read at each close; of several, the
    tightest counts. They and `exit` may read `trade`.

    `enter_stop` or `enter_limit` is the price of an order for the next bar, and `cooldown` the
    bars to stay out after a trade. `size` is the fraction of equity to take, or `risk` the fraction
    to lose at the stop; `max_leverage`, by default 1, caps either. `units` is a number of shares,
    lots or contracts in their place. `add` and `reduce` change the size of the open position.

    `enter`, `exit` and `moving_stop` also take a dict, whose names then show in the trades. Any of
    its conditions is enough, and the first that holds names the trade.

    With `fill="close"`, market orders fill at the close that gave the signal.

    In a portfolio, the signal with the highest `priority` is the first to get a slot and money.
    """

    _direction: ClassVar[int]

    def __init__(
        self,
        enter: Conditions,
        *,
        exit: Conditions | None = None,
        stop: Number | None = None,
        target: Number | None = None,
        trail: Number | None = None,
        max_bars: Number | None = None,
        moving_stop: Levels | Mapping[str, Number] | None = None,
        moving_target: Levels | None = None,
        enter_stop: Number | None = None,
        enter_limit: Number | None = None,
        cooldown: Number | None = None,
        size: Number | None = None,
        risk: Number | None = None,
        max_leverage: Number | None = None,
        priority: Number | None = None,
        units: Number | None = None,
        add: Add | Sequence[Add] | None = None,
        reduce: Reduce | Sequence[Reduce] | None = None,
        fill: Literal["open", "close"] = "open",
    ) -> None:
        if enter_stop is not None and enter_limit is not None:
            raise user_error("A side places one order at a time. Give enter_stop or enter_limit.")
        if not isinstance(fill, str) or fill not in ("open", "close"):
            raise _at_keyword("fill", f'fill must be "open" or "close", but it is {fill!r}.')
        if fill == "close" and (enter_stop is not None or enter_limit is not None):
            raise _at_keyword(
                "fill",
                'fill="close" enters at the signal\'s close, and enter_stop and enter_limit on the '
                "next bar. Give only one of them.",
            )
        rungs, windows = read_rungs(add, reduce, self._direction)
        entries = _conditions(enter, "enter")
        exits = [] if exit is None else _conditions(exit, "exit")
        stops = [] if moving_stop is None else _levels(moving_stop, "moving_stop")
        parts: dict[str, Expression] = {"enter": fold(or_, (each for _, each in entries))}
        if exit is not None:
            parts["exit"] = fold(or_, (each for _, each in exits))
        parts |= _given(stop=stop, target=target, trail=trail)
        parts |= _given(enter_stop=enter_stop, enter_limit=enter_limit, priority=priority)
        parts |= _given(units=units)
        if max_bars is not None:
            parts["max_bars"] = bar_count(max_bars, "max_bars")
        if cooldown is not None:
            parts["cooldown"] = bar_count(cooldown, "cooldown", least=0)
        if moving_stop is not None:
            parts["moving_stop"] = outermost((each for _, each in stops), self._direction)
        if moving_target is not None:
            targets = (each for _, each in _levels(moving_target, "moving_target"))
            parts["moving_target"] = outermost(targets, -self._direction)
        sizing = _given(size=size, risk=risk, max_leverage=max_leverage)
        declared = {**parts, **sizing}
        for name, part in declared.items():
            if reads_open_trade(part._node) and name not in _MANAGING:
                raise _no_trade_yet(name)

        def own(part: Expression) -> Node:
            lifted = lift(part._node, part._timeline, ())
            return for_side(lifted, self._direction, scales=bool(rungs))

        nodes: dict[str, Any] = {name: own(part) for name, part in parts.items()}
        for name, node in nodes.items():
            note_site(node, name)
        nodes["entries"] = tuple(Named(name, own(each)) for name, each in entries if name)
        nodes["exits"] = tuple(Named(name, own(each)) for name, each in exits if name)
        nodes["moving_stops"] = tuple(
            Named(name, own(each), each._kind if isinstance(each, Stop) else MOVING)
            for name, each in stops
        )
        self._side = size_side(
            Side(self._direction, rungs=rungs, fills_at_close=fill == "close", **nodes),
            **sizing,
        )
        self._error_if_alone = idle_leverage(self._side)
        if self._side.size:
            note_site(self._side.size, next(iter(sizing)))
        self._windows = windows.union(use for part in declared.values() for use in part._windows)

    def __bool__(self) -> NoReturn:
        # `return Long(...) and Short(...)` would otherwise drop a side without a word.
        raise user_error("Sides are joined with a comma: `return Long(...), Short(...)`.")

    if not TYPE_CHECKING:  # a type checker should still see that there are no attributes

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            remedy = (
                "A Long or a Short cannot be taken apart. To build on another strategy, give it a "
                "method that returns the condition or the level, and call that in both."
            )
            raise unknown_name("attribute", name, (), remedy=remedy)


class Long(Position):
    """Buy when `enter` is true: at the next open, or on an entry order."""

    _direction = 1


class Short(Position):
    """Sell short when `enter` is true: at the next open, or on an entry order."""

    _direction = -1


class Portfolio:
    """All symbols trade these sides in one account, which holds at most `max_positions` at once.

    Sizes are then shares of the whole account, and by default 1 / `max_positions`.
    """

    def __init__(self, *sides: Position, max_positions: Number) -> None:
        count = as_series(max_positions, "max_positions")
        number = constant(count)
        if count._node.varies or (number is not None and number % 1):
            raise _at_keyword(
                "max_positions",
                "max_positions must be a whole number or a parameter, and the same at every bar.",
            )
        self._sides, self._max_positions = sides, bar_count(count, "max_positions")


Sides = TypeVar("Sides", bound=Position | tuple[Position, ...] | Portfolio)


def only_when(sides: Sides, *, long: Truth | None = None, short: Truth | None = None) -> Sides:
    """What another strategy's `rules` returned, with a further condition for each side's entry."""

    def filtered(position: object) -> Position:
        if not isinstance(position, Position):
            raise user_error("only_when takes what rules returns: only_when(super().rules(bars)).")
        name, given = ("long", long) if position._direction > 0 else ("short", short)
        if given is None:
            return position
        condition, side = as_condition(given, name), position._side
        if reads_open_trade(condition._node):
            raise _no_trade_yet(name)
        enter = apply(Op.AND, side.enter, lift(condition._node, condition._timeline, ()))
        note_site(enter, name)
        position = copy(position)
        position._side = replace(side, enter=enter)
        position._windows |= condition._windows
        return position

    if isinstance(sides, Portfolio):
        portfolio = copy(sides)
        portfolio._sides = tuple(map(filtered, sides._sides))
        return portfolio
    several = isinstance(sides, tuple | list)
    return cast(Sides, tuple(map(filtered, cast(Any, sides))) if several else filtered(sides))


def _given(**parts: Number | None) -> dict[str, Series]:
    return {name: as_series(part, name) for name, part in parts.items() if part is not None}


def _conditions(given: Conditions, part: str) -> list[tuple[str | None, Condition]]:
    """Each with its name, if it has one."""
    if not isinstance(given, Mapping):
        return [(None, as_condition(given, part))]
    if not given:
        raise _at_keyword(part, f'{part} is empty. Write it as in {part}={{"dip": rsi < 30}}.')
    _check_names(given, part)
    return [(str(name), as_condition(each, f"{part}[{name!r}]")) for name, each in given.items()]


def _check_names(given: Mapping[str, object], part: str) -> None:
    for name in given:
        printable = isinstance(name, str) and name.isprintable() and name.strip()
        if not printable or len(name) > _LONGEST_NAME:
            raise _at_keyword(
                part,
                f"A name in {part} must be one line of text, of 1 to {_LONGEST_NAME} characters, "
                f"but one is {name!r:.80}. Rename it.",
            )


def _levels(levels: Levels | Mapping[str, Number], name: str) -> list[tuple[str | None, Series]]:
    """Each with its name, if it has one."""
    listed: list[tuple[str | None, Number]]
    if not isinstance(levels, Mapping):
        listed = [(None, x) for x in (levels if isinstance(levels, tuple | list) else [levels])]
    elif name == "moving_stop":
        _check_names(levels, name)
        listed = [(str(label), level) for label, level in levels.items()]
    else:
        raise _at_keyword(
            name,
            f"{name} takes a price or a tuple of prices, but it got a dict. For profits by the "
            "time held, use trade.roi({0: 0.04, 12: 0.01}).",
        )
    if not listed:
        raise _at_keyword(name, f"{name} is empty. Give it a price, or leave it out.")
    wrong, other = (Target, "target") if name == "moving_stop" else (Stop, "stop")
    if any(isinstance(level, wrong) for _, level in listed):
        raise _at_keyword(
            name, f"{name} is given a {other}, which would end each trade. Use moving_{other}."
        )
    return [(label, as_series(level, name)) for label, level in listed]


def _no_trade_yet(name: str) -> StrategyError:
    if name in _INSTEAD:
        remedy = f"Give the price to {_INSTEAD[name]}, which is read at the fill and at each close."
    else:
        remedy = "Only exit, moving_stop, moving_target, add and reduce can."
    return _at_keyword(
        name,
        f"{name} cannot read `trade`, because it is settled at the signal, before the trade "
        f"opens. {remedy}",
    )


def _at_keyword(name: str, message: str) -> StrategyError:
    site = calling_site()
    return user_error(message, site and site.of_keyword(name))
