"""What a strategy wants after the last bar: the broker's book as a replay leaves it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from backtest.broker import step
from backtest.broker.fills import expected_price
from backtest.broker.portfolio import Funds, claim, has_order, priority_of, with_position
from backtest.broker.state import (
    LAST_TRADE,
    LIMIT,
    MARKET,
    NOT_DUE,
    STOP,
    Bar,
    Book,
    new_book,
    new_order,
    terms_of,
)
from backtest.costs import Costs, accrual
from backtest.engines.base import open_engine
from backtest.engines.numpy_series import Host
from backtest.open_trades import OpenTrades, facts_at_fill
from backtest.records import SIDE_NAMES, Reason, Records, Replay
from backtest.result import admit
from backtest.trades import times_of
from backtest.window import Moment, find_window
from features.graph.node import BEST_PRICE, ENTRY_PRICE, walk
from ohlcv.candles import Candles, Floats
from ohlcv.panel import Panel
from ohlcv.support.notices import notify
from ohlcv.timeframes import WEEK, format_instant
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


@dataclass(frozen=True)
class Account:
    """A portfolio after the last close."""

    equity: float  # in money, as the backtest has it
    max_positions: int
    positions: int  # that are open now
    # The signals that get no order, best first, each with its cause: no_slot or no_money.
    unfilled: Mapping[str, str]


def find_next_orders(
    rules: Rules, candles: Candles, individual: Floats, *, start: Moment | None, costs: Costs
) -> NextOrders:
    """Trade from `start` to the last close, and say what comes next. Every bar must be closed."""
    window = find_window(candles, rules.pinned(individual).warmup, start, None)
    replay = open_engine(admit(rules, individual), candles).replay(individual, window, costs)
    (first, _), (book,), trades = window.bounds(candles), replay.books, replay.trades
    _notify_of_ruin(trades, candles, first)
    # Only the backtest ends here. The book still has all else about that position.
    ended = trades["reason"] == Reason.END
    held = int(trades["direction"][ended].sum())
    genes = rules.values_of(individual)
    return _read_book(rules, candles, genes, costs, book, held, trades[~ended], first)


def find_account_orders(
    rules: Rules, panel: Panel, individual: Floats, *, start: Moment | None, costs: Costs
) -> tuple[Account, dict[str, NextOrders]]:
    """The same for each symbol of a portfolio, but for those whose bars have ended for good.

    Slots and money are given out as if every symbol had a next bar that opened at its last close.
    """
    panel = panel.warming_up(rules.pinned(individual).warmup)
    window, going_on = find_window(panel, 0, start, None), symbols_going_on(panel)
    engine: Any = open_engine(admit(rules, individual), panel)
    replay: Replay = engine.replay(individual, window, costs, going_on)
    first, genes = window.bounds(panel)[0], rules.values_of(individual)
    _notify_of_ruin(replay.trades, panel, first)
    books = {n: b for n, b in zip(panel.members, replay.books, strict=True) if n in going_on}
    held = {name: int(book.position.side) for name, book in books.items()}

    slots = rules.slots(genes)
    bars = {name: _next_bar(panel.members[name]) for name in books if held[name]}
    unused = np.zeros(1, LAST_TRADE).view(np.recarray)[0]
    for name, bar in bars.items():
        step.at_open(books[name]._replace(last_trade=unused), terms_of(costs), bar)
    funds = Funds(float(replay.books[0].account.cash), 0.0, slots)
    for name, bar in bars.items():
        if books[name].position.side:
            funds = with_position(funds, books[name].position, bar.open, bar.accrued_at_open)
    unfilled: dict[str, str] = {}
    for name in sorted(books, key=lambda name: -priority_of(books[name])):
        if has_order(books[name]):
            cause, own = "no_money" if funds.free_slots else "no_slot", panel.members[name]
            terms, close = terms_of(costs, own.instrument), own.columns["close"][-1]
            funds = claim(books[name], terms, close, funds)
            unfilled |= {} if has_order(books[name]) else {name: cause}

    symbols = {}
    for name, book in books.items():
        trades = replay.trades[replay.trades["symbol"] == book.position.symbol]
        own = panel.member(name)
        symbols[name] = _read_book(rules, own, genes, costs, book, held[name], trades, first)
    equity = costs.capital * float(replay.equity[-1])
    return Account(equity, slots, int(replay.positions[-1]), unfilled), symbols


def symbols_going_on(panel: Panel) -> list[str]:
    """Those that may just have had a holiday. A symbol with no bar for longer has been delisted."""
    since = panel.ends[-1] - max(WEEK, 2 * panel.bar_length)
    return [name for name, each in panel.members.items() if len(each) and each.ends[-1] >= since]


def _next_bar(candles: Candles) -> Bar:
    """One that opens at the last close."""
    close, accrued = candles.columns["close"][-1], accrual(candles).at_close[-1]
    return Bar(len(candles), close, close, close, close, close, accrued, accrued, len(candles) - 1)


def _notify_of_ruin(trades: Records, candles: Candles, first: str) -> None:
    if len(ruins := trades[trades["reason"] == Reason.RUIN]):
        time = times_of(candles, ruins["symbol"], ruins["exit_bar"]).max()
        notify(
            f"Replayed from {first}, the strategy lost all its equity at {format_instant(time)}, "
            "so it trades no more."
        )


def _read_book(
    rules: Rules,
    candles: Candles,
    genes: dict[str, float],
    costs: Costs,
    book: Book,
    held: int,
    closed: Records,
    first: str,
) -> NextOrders:
    """`held` is the side of the position at the last close, and `closed` the trades before it."""
    last, own, position, last_exit, due = len(candles) - 1, book.position, None, None, None
    cooldown = max(0, int(own.free_from) - last)
    levels: tuple[float | None, ...] = ()
    if held:
        since, bars = format_instant(candles.times[own.entry_bar]), int(last + 1 - own.entry_bar)
        position = Holding(SIDE_NAMES[held], since, held * float(own.entry_price), bars)
        if own.due == NOT_DUE:
            levels, cooldown = _levels(own, held), 0
        else:
            due = Reason(own.due).name.lower()
    for trade in closed[closed["exit_bar"] == last].view(np.recarray):
        reason = Reason(trade.reason).name.lower()
        last_exit = Exit(SIDE_NAMES[trade.direction], reason, float(trade.exit_price))

    orders = {1: book.long, -1: book.short}
    entries = tuple(
        _entry(side, orders[side.direction], candles, genes, costs)
        for side in rules.sides
        if orders[side.direction].placed and not book.account.ruined
    )
    if len(entries) == 1:
        levels = entries[0].stop, entries[0].target, entries[0].trail
    end, close = format_instant(candles.times[last]), float(candles.columns["close"][last])
    order = _order(position, entries, due)
    return NextOrders(first, end, close, position, last_exit, order, entries, cooldown, *levels)


def _entry(
    side: Side, order: Any, candles: Candles, genes: dict[str, float], costs: Costs
) -> Entry:
    """The levels are the broker's for a fill on a next bar that opens at the expected price."""
    sign, last, close = side.direction, len(candles) - 1, candles.columns["close"][-1]
    price = sign * expected_price(order, sign, sign * close)
    orders = (order.copy(), new_order(-1)) if sign > 0 else (new_order(1), order.copy())
    book = new_book(*orders)
    step.enter(
        book, terms_of(costs), Bar(last + 1, price, price, price, price, close, 0, 0, last), 1.0
    )

    signal, fill = np.array([last]), np.array([sign * book.position.entry_price])
    at_fill = OpenTrades(Host(candles), genes, signal, signal, fill, fill, facts_at_fill(fill))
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
