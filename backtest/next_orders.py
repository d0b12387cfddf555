"""What a strategy wants after the last bar: its positions, and the orders for the next."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from backtest.broker import step
from backtest.broker.state import LIMIT, MARKET, RUNG, STOP
from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.names import NamesAtClose, names_at_close
from backtest.pending import Pending, find_funds, settle
from backtest.records import FACTS, SIDE_NAMES, Reason, Records, Replay
from backtest.result import admit
from backtest.trades import times_of
from backtest.window import Moment, find_window
from features.graph.node import BEST_PRICE, COST_PRICE, ENTRY_PRICE, FIRST_PRICE, LAST_PRICE, walk
from ohlcv.candles import Candles, Floats
from ohlcv.panel import ALONE, Panel
from ohlcv.support.notices import notify
from ohlcv.timeframes import WEEK, format_instant
from strategy.rules import Rules, Side

_KINDS = {MARKET: "market", STOP: "stop", LIMIT: "limit"}
_FROM_FILL = {ENTRY_PRICE, BEST_PRICE, FIRST_PRICE, LAST_PRICE, COST_PRICE}


@dataclass(frozen=True)
class Holding:
    side: str
    entry_time: str
    entry_price: float  # the average of the units held, slippage included
    bars_held: int  # the entry bar counted
    units: float  # shares, lots or contracts


@dataclass(frozen=True)
class Exit:
    side: str
    reason: str
    price: float


@dataclass(frozen=True)
class Order:
    """What to do at the next open.

    `reenter` leaves a side and takes it again, at new levels. `place` stands for any entry by
    orders at a price, so that nobody takes one for an order at the market. `adjust` keeps the
    position, and places its adds and reductions.
    """

    action: Literal["none", "enter", "exit", "reverse", "reenter", "place", "adjust"]
    side: str | None = None  # that is entered; "both" if each has an order
    reason: str | None = None  # for leaving


@dataclass(frozen=True)
class RungOrder:
    action: Literal["add", "reduce"]
    kind: str  # market, stop or limit
    price: float | None
    units: float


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
    assumed_fill: float | None  # the entry price behind its levels and rungs, if they depend on it
    units: float  # that the size buys at the expected price
    rungs: tuple[RungOrder, ...] = ()  # to place once it has filled
    name: str | None = None  # of the first of its named conditions that holds
    unfunded: tuple[RungOrder, ...] = ()  # its adds that find no money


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
    rungs: tuple[RungOrder, ...] = ()  # of the position that is kept
    unfilled: str | None = None  # why an entry signal gets no order: no_slot or no_money
    exit_name: str | None = None  # of the named exit that holds, if the position leaves by it
    unfunded: tuple[RungOrder, ...] = ()  # adds that get no order, as there is no money for them

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self, dict_factory=_with_lists)
        return {"from": fields.pop("start"), **fields}


def _with_lists(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}


@dataclass(frozen=True)
class Account:
    """The backtest's account at the last close, to which all units are sized."""

    equity: float
    positions: int
    max_positions: int


def find_next_orders(
    rules: Rules, candles: Candles, individual: Floats, *, start: Moment | None, costs: Costs
) -> tuple[Account, dict[str, NextOrders]]:
    """Trade from `start` to the last close, and say what comes next. Every bar must be closed.

    The orders are by symbol: `ALONE`, or a portfolio's but for those whose bars have ended.
    """
    warmup, genes = rules.pinned(individual).warmup, rules.values_of(individual)
    candles = candles.warming_up(warmup)
    window = find_window(candles, warmup, start, None)
    names = list(candles.members) if isinstance(candles, Panel) else [ALONE]
    going_on = symbols_going_on(candles) if isinstance(candles, Panel) else names
    engine: Any = open_engine(admit(rules, individual), candles)
    if rules.needs_account:
        replay = engine.replay(individual, window, costs, going_on)
    else:
        replay = _reopen(engine.replay(individual, window, costs))
    first = window.bounds(candles)[0]
    _notify_of_ruin(replay.trades, candles, first)

    symbols = {
        name: Pending(
            candles.member(name) if isinstance(candles, Panel) else candles,
            costs,
            replay.books[number],
            replay.rungs[number],
            {n: v for n, v in zip(FACTS, replay.last_facts[number], strict=False) if "." in n},
        )
        for number, name in enumerate(names)
        if name in going_on
    }
    pending, shared, slots = list(symbols.values()), replay.books[0].account, rules.slots(genes)
    equity = costs.capital * shared.scale * find_funds(pending, shared.cash, slots).equity
    last_bars = {names.index(name): len(each.candles) - 1 for name, each in symbols.items()}
    at_close = names_at_close(rules, candles, individual, replay, window, costs, last_bars)
    named = dict(zip(symbols, at_close.values(), strict=True))
    held = {name: _holding(each) for name, each in symbols.items()}
    with np.errstate(invalid="ignore"):  # a level that is missing is infinitely many ticks away
        settle(pending, rules, genes)
        orders = {
            n: _describe(each, held[n], named[n], replay.trades, first)
            for n, each in symbols.items()
        }
    return Account(float(equity), sum(map(bool, held.values())), slots), orders


def symbols_going_on(panel: Panel) -> list[str]:
    """Those that may just have had a holiday. A symbol with no bar for longer has been delisted."""
    since = panel.ends[-1] - max(WEEK, 2 * panel.bar_length)
    return [name for name, each in panel.members.items() if len(each) and each.ends[-1] >= since]


def _reopen(replay: Replay) -> Replay:
    """Take back the `end` exit of one plain position. The book still has all else about it."""
    (book,), ended = replay.books, replay.trades["reason"] == Reason.END
    for trade in replay.trades[ended].view(np.recarray):
        position, account = book.position, book.account
        position.side, position.leverage, account.positions = trade.direction, 1, 1
        account.cash = position.equity_before
        account.scale = trade.equity_before / position.equity_before
    return replay._replace(trades=replay.trades[~ended], rungs=[np.empty(0, RUNG)], last_facts=[()])


def _notify_of_ruin(trades: Records, candles: Candles, first: str) -> None:
    if len(ruins := trades[trades["reason"] == Reason.RUIN]):
        time = times_of(candles, ruins["symbol"], ruins["exit_bar"]).max()
        notify(
            f"Replayed from {first}, the strategy lost all its equity at {format_instant(time)}, "
            "so it trades no more."
        )


def _holding(symbol: Pending) -> Holding | None:
    position, times = symbol.book.position, symbol.candles.times
    if not position.side:
        return None
    return Holding(
        SIDE_NAMES[position.side],
        format_instant(times[position.entry_bar]),
        abs(float(position.entry_price)),
        int(len(times) - 1 - position.signal_bar),
        symbol.real_units(position.units),
    )


def _describe(
    symbol: Pending, held: Holding | None, named: NamesAtClose, trades: Records, first: str
) -> NextOrders:
    position, last, last_exit = symbol.book.position, len(symbol.candles) - 1, None
    in_last_bar = (trades["symbol"] == position.symbol) & (trades["exit_bar"] == last)
    for trade in trades[in_last_bar].view(np.recarray):
        last_exit = Exit(
            SIDE_NAMES[trade.direction], _reason(trade.reason), float(trade.exit_price)
        )
    entries = tuple(_entry(*each, named) for each in symbol.entered)
    rungs = _rungs(symbol, symbol.steps)
    guarded = [symbol] if position.side else [filled for _, _, filled in symbol.entered]
    return NextOrders(
        start=first,
        last_bar=format_instant(symbol.candles.times[last]),
        close=symbol.close,
        position=held,
        last_exit=last_exit,
        order=Order("adjust") if rungs else _order(held, entries, symbol.leaves),
        entries=entries,
        cooldown=0 if position.side else max(0, int(position.free_from) - last),
        rungs=rungs,
        unfilled=symbol.unfilled,
        unfunded=_rungs(symbol, symbol.unfunded),
        exit_name=next(iter(named.exit), None) if symbol.leaves == Reason.SIGNAL else None,
        **(_levels(*guarded) if len(guarded) == 1 else {}),
    )


def _entry(side: Side, order: Any, filled: Pending, named: NamesAtClose) -> Entry:
    position, rungs = filled.book.position, _rungs(filled, filled.steps)
    prices = [rung.price for rung in side.rungs if rungs]
    follows = _FROM_FILL.intersection(
        walk(filter(None, [side.moving_stop, side.moving_target, *prices]))
    )
    return Entry(
        side=SIDE_NAMES[side.direction],
        kind=_KINDS[order.kind],
        price=_price(order),
        size=float(position.share),
        assumed_fill=abs(float(position.entry_price)) if follows else None,
        units=filled.real_units(position.units),
        rungs=rungs,
        unfunded=_rungs(filled, filled.unfunded),
        name=next(iter(named.enter[side.direction]), None),
        **_levels(filled),
    )


def _rungs(symbol: Pending, orders: Iterable[Any]) -> tuple[RungOrder, ...]:
    return tuple(
        RungOrder(
            "add" if rung.adds else "reduce",
            _KINDS[rung.kind],
            _price(rung),
            symbol.real_units(rung.units),
        )
        for rung in orders
    )


def _price(order: Any) -> float | None:
    return None if order.kind == MARKET else float(order.price)


def _levels(symbol: Pending) -> Mapping[str, Any]:
    """For the next bar."""
    position = symbol.book.position
    stop, target = step.levels_in_force(position, symbol.terms, position.side * symbol.close)
    levels = {
        "stop": position.side * stop,
        "target": position.side * target,
        "trail": position.trail,
    }
    return {name: float(x) if math.isfinite(x) else None for name, x in levels.items()}


def _reason(reason: int) -> str:
    return Reason(reason).name.lower()


def _order(position: Holding | None, entries: tuple[Entry, ...], leaves: int | None) -> Order:
    reason = None if leaves is None else _reason(leaves)
    if not entries:
        return Order("exit" if reason else "none", None, reason)
    side = entries[0].side if len(entries) == 1 else "both"
    if entries[0].kind != "market":
        return Order("place", side, reason)
    if position is None:
        return Order("enter", side)
    return Order("reenter" if side == position.side else "reverse", side, reason)
