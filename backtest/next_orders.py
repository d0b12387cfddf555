"""What a strategy wants after the last bar: the broker's book as a replay leaves it."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from backtest.broker import step
from backtest.broker.fills import expected_price
from backtest.broker.state import LIMIT, MARKET, NOT_DUE, STOP, Bar, new_book, new_order, terms_of
from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.engines.numpy_series import Host
from backtest.open_trades import OpenTrades
from backtest.records import SIDE_NAMES, Reason
from backtest.result import admit
from backtest.window import Moment, find_window
from features.graph.node import BEST_PRICE, ENTRY_PRICE, walk
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from strategy.rules import Rules, Side

_KINDS = {MARKET: "market", STOP: "stop", LIMIT: "limit"}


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


def find_next_orders(
    rules: Rules, candles: Candles, individual: Floats, *, start: Moment | None, costs: Costs
) -> NextOrders:
    """Trade from `start` to the last close, and say what comes next. Every bar must be closed."""
    window = find_window(candles, rules.pinned(individual).warmup, start, None)
    replay = open_engine(admit(rules, individual), candles).replay(individual, window, costs)
    (first, end), (book,) = window.bounds(candles), replay.books
    position, last_exit, due = None, None, None
    cooldown = max(0, int(book.position.free_from) - window.last)
    levels: tuple[float | None, ...] = ()
    for trade in replay.trades[-2:].view(np.recarray):
        side, reason = SIDE_NAMES[trade.direction], Reason(trade.reason)
        if reason == Reason.END:  # only the backtest ends here
            since, bars = format_instant(candles.times[trade.entry_bar]), window.last + 1
            position = Holding(side, since, float(trade.entry_price), int(bars - trade.entry_bar))
            if book.position.due == NOT_DUE:
                levels, cooldown = _levels(book.position, trade.direction), 0
            else:
                due = Reason(book.position.due).name.lower()
        elif trade.exit_bar == window.last:
            last_exit = Exit(side, reason.name.lower(), float(trade.exit_price))
        if reason == Reason.RUIN:
            notify(
                f"Replayed from {first}, the strategy lost all its equity at "
                f"{format_instant(candles.times[trade.exit_bar])}, so it trades no more."
            )

    orders = {1: book.long, -1: book.short}
    entries = tuple(
        _entry(side, orders[side.direction], candles, rules.values_of(individual), costs)
        for side in rules.sides
        if orders[side.direction].placed and not book.account.ruined
    )
    if len(entries) == 1:
        levels = entries[0].stop, entries[0].target, entries[0].trail
    past = first, end, float(candles.columns["close"][-1]), position, last_exit
    return NextOrders(*past, _order(position, entries, due), entries, cooldown, *levels)


def _entry(
    side: Side, order: Any, candles: Candles, genes: dict[str, float], costs: Costs
) -> Entry:
    """The levels are the broker's for a fill on a next bar that opens at the expected price."""
    sign, last, close = side.direction, len(candles) - 1, candles.columns["close"][-1]
    price = sign * expected_price(order, sign, sign * close)
    orders = (order.copy(), new_order(-1)) if sign > 0 else (new_order(1), order.copy())
    book = new_book(*orders)
    step.enter(book, terms_of(costs), Bar(last + 1, price, price, price, price, close, 0, 0), 1.0)

    signal, fill = np.array([last]), np.array([sign * book.position.entry_price])
    at_fill = OpenTrades(Host(candles), genes, signal, signal, fill, fill)
    moving = side.moving_stop, side.moving_target
    step.move_levels(book.position, *(at_fill.read(n)[0] if n else math.nan for n in moving))
    follows_fill = not {ENTRY_PRICE, BEST_PRICE}.isdisjoint(walk(filter(None, moving)))
    stop, target, trail = _levels(book.position, sign)
    return Entry(
        SIDE_NAMES[sign],
        _KINDS[order.kind],
        None if order.kind == MARKET else float(order.price),
        float(order.share),
        stop,
        target,
        trail,
        assumed_fill=float(fill[0]) if follows_fill else None,
    )


def _levels(position: Any, side: int) -> tuple[float | None, ...]:
    """The stop, the target and the trail for the next bar."""
    levels = side * position.stop, side * position.target, position.trail
    return tuple(float(level) if math.isfinite(level) else None for level in levels)


def _order(position: Holding | None, entries: tuple[Entry, ...], reason: str | None) -> Order:
    if not entries:
        return Order("exit" if reason else "none", None, reason)
    side = entries[0].side if len(entries) == 1 else "both"
    if entries[0].kind != "market":
        return Order("place", side, reason)
    if position is None:
        return Order("enter", side)
    return Order("reenter" if side == position.side else "reverse", side, reason)
