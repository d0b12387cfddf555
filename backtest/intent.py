"""What a strategy wants after the last bar.

The engine replays the bars, so the position is the backtest's own. Only the last close, at which a
backtest acts no more, is read here.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from backtest.costs import Costs
from backtest.host import Host
from backtest.result import backtest_individual
from backtest.window import Moment
from features.graph import Node
from ohlcv.candles import Candles, Floats
from ohlcv.clock import format_instant
from ohlcv.notices import notify
from strategy.rules import Rules, Side

_NAMES = {1: "long", -1: "short"}

_Read = Callable[[Node, int], float]  # a node's value at a bar's close


@dataclass(frozen=True)
class Holding:
    side: str
    entry_time: str
    entry_price: float  # slippage included
    bars_held: int  # the entry bar counted


@dataclass(frozen=True)
class Exit:
    side: str
    reason: str
    price: float


@dataclass(frozen=True)
class Order:
    """What to do at the next open. `reenter` leaves a side and takes it again, at new levels."""

    action: Literal["none", "enter", "exit", "reverse", "reenter"]
    side: str | None = None  # that is entered
    reason: str | None = None  # for leaving


@dataclass(frozen=True)
class Intent:
    """The levels are those of the position that is held once the order has filled."""

    start: str  # where the replay began
    last_bar: str
    close: float
    position: Holding | None
    last_exit: Exit | None  # the latest exit in the last bar
    order: Order
    stop: float | None = None  # in force during the next bar, the trail included
    target: float | None = None
    trail: float | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"from": fields.pop("start"), **fields}


def find_intent(
    rules: Rules, candles: Candles, individual: Floats, *, start: Moment | None, costs: Costs
) -> Intent:
    """Trade from `start` to the last close, and say what comes next. Every bar must be closed."""
    result = backtest_individual(rules, candles, individual, start=start, end=None, costs=costs)
    host, last = Host(candles), len(candles) - 1
    genes = {name: float(value) for name, value in rules.by_gene(individual).items()}

    def read(node: Node, bar: int) -> float:
        return float(np.broadcast_to(host.series(node, genes), len(candles))[bar])

    def bar_of(time: Any) -> int:
        return int(np.searchsorted(candles.times, time.as_unit("ns").value))

    position, last_exit, reason, ruined = None, None, None, False
    kept: tuple[Side, int] | None = None  # the side for the next bar, and the bar of its signal
    for trade in result.trades.tail(2).to_dict("records"):
        entry, leave = bar_of(trade["entry_time"]), bar_of(trade["exit_time"])
        if trade["reason"] == "end":  # only the backtest ends here
            held = last - entry + 1
            position = Holding(
                trade["side"], format_instant(candles.times[entry]), trade["entry_price"], held
            )
            side = next(s for s in rules.sides if _NAMES[s.direction] == position.side)
            reason = _due(side, read, entry, last)
            kept = None if reason else (side, entry - 1)
        elif leave == last:
            last_exit = Exit(trade["side"], trade["reason"], trade["exit_price"])
        if ruined := trade["reason"] == "ruin":
            notify(
                f"Replayed from {result.start}, the strategy lost all its equity at "
                f"{format_instant(candles.times[leave])}, so it trades no more."
            )

    close, entered = float(candles.columns["close"][last]), None
    if kept is None and not ruined:
        wanting = [side for side in rules.sides if _wants(side, read, last, close)]
        if len(wanting) == 1:
            kept, entered = (wanting[0], last), _NAMES[wanting[0].direction]
    levels = _levels(*kept, read, candles) if kept else ()
    order = _order(position, entered, reason)
    return Intent(result.start, result.end, close, position, last_exit, order, *levels)


def _due(side: Side, read: _Read, entry: int, last: int) -> str | None:
    if side.exit is not None and read(side.exit, last) == 1:
        return "signal"
    if side.max_bars is not None and last - entry + 1 >= read(side.max_bars, entry - 1):
        return "time"
    return None


def _wants(side: Side, read: _Read, bar: int, close: float) -> bool:
    if read(side.enter, bar) != 1 or (side.exit is not None and read(side.exit, bar) == 1):
        return False
    stop, target, trail = _declared(side, read, bar)
    return stop < side.direction * close < target and trail > 0


def _declared(side: Side, read: _Read, bar: int) -> tuple[float, float, float]:
    """Stop, target and trail, with a short's prices negated. One that it lacks is out of reach."""
    return (
        -math.inf if side.stop is None else side.direction * read(side.stop, bar),
        math.inf if side.target is None else side.direction * read(side.target, bar),
        math.inf if side.trail is None else read(side.trail, bar),
    )


def _levels(side: Side, signal: int, read: _Read, candles: Candles) -> tuple[float | None, ...]:
    sign = side.direction
    stop, target, trail = _declared(side, read, signal)
    extremes = sign * candles.columns["high" if sign > 0 else "low"][signal + 1 :]
    best = float(extremes.max(initial=sign * candles.columns["close"][signal]))
    levels = sign * max(stop, best - trail), sign * target, trail
    return tuple(level if math.isfinite(level) else None for level in levels)


def _order(position: Holding | None, entered: str | None, reason: str | None) -> Order:
    if entered is None:
        return Order("exit" if reason else "none", None, reason)
    if position is None:
        return Order("enter", entered)
    return Order("reenter" if entered == position.side else "reverse", entered, reason)
