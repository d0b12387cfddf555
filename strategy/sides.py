"""`Long` and `Short`, as a strategy's rules return them."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NoReturn

from features.mistakes import mistake, unknown_name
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
        for name, node in nodes.items():
            note_site(node, name)
        self._side = Side(self._direction, **nodes)
        self._windows = frozenset(use for part in parts.values() for use in part._windows)

    def __bool__(self) -> NoReturn:
        # `return Long(...) and Short(...)` would otherwise drop a side without a word.
        raise mistake("Sides are joined with a comma: `return Long(...), Short(...)`.")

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
    """Buy at the next open when `enter` is true."""

    _direction = 1


class Short(Position):
    """Sell short at the next open when `enter` is true."""

    _direction = -1
