"""What a strategy wants after the last bar.

The engine replays the bars, so the position is the backtest's own. Only the last close, at which a
backtest acts no more, is read here.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from backtest.costs import Costs
from backtest.course import SIDE_NAMES, Course, bars_of, follow, gene_values
from backtest.engines.numpy_series import Host
from backtest.result import backtest_individual
from backtest.signal_funnel import Reader, order_of
from backtest.window import Moment, Window
from features.graph.node import BEST_PRICE, ENTRY_PRICE, Node, walk
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from strategy.rules import Rules, Side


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
    """What to do at the next open.

    `reenter` leaves a side and takes it again, at new levels. `place` stands for any entry by
    orders at a price, so that nobody takes one for an order at the market.
    """

    action: Literal["none", "enter", "exit", "reverse", "reenter", "place"]
    side: str | None = None  # that is entered; "both" if each has an order
    reason: str | None = None  # for leaving


@dataclass(frozen=True)
class Entry:
    """An order to enter during the next bar, and the levels that guard that bar if it fills."""

    side: str
    kind: str  # market, stop or limit
    price: float | None
    size: float  # a fraction of equity
    stop: float | None
    target: float | None
    trail: float | None
    assumed_fill: float | None  # the entry price behind these levels, if they depend on it


@dataclass(frozen=True)
class NextOrders:
    """The levels are those of the position that is kept, or else of the only entry."""

    start: str  # where the replay began
    last_bar: str
    close: float
    position: Holding | None
    last_exit: Exit | None  # the latest exit in the last bar
    order: Order
    entries: tuple[Entry, ...]
    cooldown: int  # the coming bars in which no position may be held
    stop: float | None = None  # in force during the next bar, with the trail and the moving stop
    target: float | None = None
    trail: float | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"from": fields.pop("start"), **fields, "entries": list(fields["entries"])}


def find_intent(
    rules: Rules, candles: Candles, individual: Floats, *, start: Moment | None, costs: Costs
) -> NextOrders:
    """Trade from `start` to the last close, and say what comes next. Every bar must be closed."""
    result = backtest_individual(rules, candles, individual, start=start, end=None, costs=costs)
    last, trades = len(candles) - 1, result.trades.tail(2)
    now = Reader(Host(candles), candles, gene_values(rules, individual), Window(last, last + 1))
    position, last_exit, reason, ruined, cooldown = None, None, None, False, 0
    levels: tuple[float | None, ...] = ()
    entered, left = (bars_of(candles, trades[f"{end}_time"]).tolist() for end in ("entry", "exit"))
    for trade, entry, leave in zip(trades.to_dict("records"), entered, left, strict=True):
        side = next(s for s in rules.sides if SIDE_NAMES[s.direction] == trade["side"])
        cooldown = max(0, entry + trade["bars"] - 1 + int(_value(now, side.cooldown) or 0) - last)
        if trade["reason"] == "end":  # only the backtest ends here
            since = format_instant(candles.times[entry])
            position = Holding(trade["side"], since, trade["entry_price"], trade["bars"])
            course = _follow(now, side, entry, trade["entry_price"])
            if not (reason := _due(course)):
                levels, cooldown = _levels(course), 0
        elif leave == last:
            last_exit = Exit(trade["side"], trade["reason"], trade["exit_price"])
        if ruined := trade["reason"] == "ruin":
            notify(
                f"Replayed from {result.start}, the strategy lost all its equity at "
                f"{format_instant(candles.times[leave])}, so it trades no more."
            )

    entries = () if levels or cooldown or ruined else _entries(rules, now, costs)
    if len(entries) == 1:
        levels = entries[0].stop, entries[0].target, entries[0].trail
    past = result.start, result.end, float(now.close[0]), position, last_exit
    return NextOrders(*past, _order(position, entries, reason), entries, cooldown, *levels)


def _value(now: Reader, node: Node | None) -> float | None:
    return None if node is None else float(now.numbers(node)[0])


def _follow(now: Reader, side: Side, entry: int, price: float) -> Course:
    trade: dict[str, Any] = {
        "entry_bars": [entry],
        "entry_prices": [price],
        "last_held": [now.window.first],
    }
    return follow(now.host, now.candles, now.genes, side, **trade)


def _due(course: Course) -> str | None:
    """The reason of an exit that came due at the last close, or that has waited out a halt."""
    side, halted, waited = course.side, course.candles.halted, 0
    while halted is not None and halted[-1 - waited]:
        waited += 1
    for held in range(len(course.bar) - 1 - waited, len(course.bar)):
        if side.exit and course.read(side.exit)[held]:
            return "signal"
        if side.max_bars and held >= course.read(side.max_bars)[0]:
            return "time"
    return None


def _levels(course: Course) -> tuple[float | None, ...]:
    """The stop, the target and the trail, for the bar after the course's last."""
    trail = course.read(course.side.trail)[0] if course.side.trail else math.nan
    levels = course.stop[-1], course.target[-1], trail
    return tuple(float(level) if math.isfinite(level) else None for level in levels)


def _entries(rules: Rules, now: Reader, costs: Costs) -> tuple[Entry, ...]:
    wanting = [side for side in rules.sides if now.wants(side)[0]]
    if len(wanting) > 1 and not all(map(order_of, wanting)):
        return ()
    return tuple(_entry(side, now, costs) for side in wanting)


def _entry(side: Side, now: Reader, costs: Costs) -> Entry:
    price, sign = _value(now, side.order_price), side.direction
    fill = float(now.expected(side)[0]) * (1 + sign * costs.slippage)
    if side.enter_limit and price and sign * fill > sign * price:
        fill = price
    stop, target, trail = _levels(_follow(now, side, len(now.candles), fill))
    moving = walk(filter(None, (side.moving_stop, side.moving_target)))
    return Entry(
        SIDE_NAMES[sign],
        (order_of(side) or "market").removeprefix("enter_"),
        price,
        _value(now, side.size) or 1.0,
        stop,
        target,
        trail,
        assumed_fill=fill if ENTRY_PRICE in moving or BEST_PRICE in moving else None,
    )


def _order(position: Holding | None, entries: tuple[Entry, ...], reason: str | None) -> Order:
    if not entries:
        return Order("exit" if reason else "none", None, reason)
    side = entries[0].side if len(entries) == 1 else "both"
    if entries[0].kind != "market":
        return Order("place", side, reason)
    if position is None:
        return Order("enter", side)
    return Order("reenter" if side == position.side else "reverse", side, reason)
