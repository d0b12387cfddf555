"""`Long` and `Short`, as a strategy's rules return them."""

from __future__ import annotations

from typing import ClassVar, NoReturn

from features.mistakes import mistake
from features.series import Expression, Number, Truth, as_condition, as_series, bar_count
from features.timeline import lift
from features.tracing import note_site
from strategy.rules import Side


class Position:
    """When to enter on one side of the market, and how to leave.

    `stop` and `target` are prices, and `trail` is a distance in price. All three keep the values
    that they had at the signal. `max_bars` counts the entry bar.
    """

    _direction: ClassVar[int]

    def __init__(
        self,
        enter: Truth,
        *,
        exit: Truth | None = None,
        stop: Number | None = None,
        target: Number | None = None,
        trail: Number | None = None,
        max_bars: Number | None = None,
    ) -> None:
        parts: dict[str, Expression] = {"enter": as_condition(enter, "enter")}
        if exit is not None:
            parts["exit"] = as_condition(exit, "exit")
        for name, level in {"stop": stop, "target": target, "trail": trail}.items():
            if level is not None:
                parts[name] = as_series(level, name)
        if max_bars is not None:
            parts["max_bars"] = bar_count(max_bars, "max_bars")
        nodes = {name: lift(part._node, part._timeline, ()) for name, part in parts.items()}
        for node in nodes.values():
            note_site(node)
        self._side = Side(self._direction, **nodes)
        self._windows = frozenset(use for part in parts.values() for use in part._windows)

    def __bool__(self) -> NoReturn:
        # `return Long(...) and Short(...)` would otherwise drop a side without a word.
        raise mistake("Sides are joined with a comma: `return Long(...), Short(...)`.")


class Long(Position):
    """Buy at the next open when `enter` is true."""

    _direction = 1


class Short(Position):
    """Sell short at the next open when `enter` is true."""

    _direction = -1
