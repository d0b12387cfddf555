"""Which entry and which exit made each trade, and which kind of stop ended it.

All is found after a replay, so it costs a search nothing. What the records do not bear out is left
missing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from backtest.broker.fills import on_tick
from backtest.broker.state import terms_of
from backtest.costs import Costs
from backtest.open_trades import OpenTrades
from backtest.readings import Readings, with_open_trades
from backtest.records import Reason, Replay
from backtest.window import Window
from features.trade import INITIAL, TRAILING
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import each_symbol
from strategy.rules import Named, Rules, Side

Texts: TypeAlias = NDArray[np.object_]  # None where there is none

COLUMNS = ("entry_name", "exit_name", "stop_kind")


class NamesAtClose(NamedTuple):
    """The names whose conditions hold at a close, as listed. The first would name the trade."""

    enter: Mapping[int, tuple[str, ...]]  # by each side's direction
    exit: tuple[str, ...]  # of the position that was open there


def name_trades(readings: Readings) -> dict[str, Texts]:
    """The COLUMNS, for each of the replay's trades."""
    trades = readings.replay.trades
    entries, exits, kinds = (np.full(len(trades), None) for _ in COLUMNS)
    for side in readings.rules.sides:
        own = trades["direction"] == side.direction
        for symbol, chosen in _by_symbol(readings, own & bool(side.entries)):
            entries[chosen] = _name_entries(readings, side, symbol, chosen)
        signalled = own & (trades["reason"] == Reason.SIGNAL) & bool(side.exits)
        for symbol, chosen in _by_symbol(readings, signalled):
            exits[chosen] = _name_exits(readings, side, symbol, chosen)
        for symbol, chosen in _by_symbol(readings, own & (trades["reason"] == Reason.STOP)):
            exits[chosen], kinds[chosen] = _name_stops(readings, side, symbol, chosen)
    return dict(zip(COLUMNS, (entries, exits, kinds), strict=True))


def names_at_close(
    rules: Rules,
    candles: Candles,
    individual: Floats,
    replay: Replay,
    window: Window,
    costs: Costs,
    bars: Mapping[int, int],
) -> dict[int, NamesAtClose]:
    """For a bar of each of some symbols, by their numbers. The replay may have left trades open.

    A name that holds says nothing of whether an order was placed.
    """
    whole = with_open_trades(replay)
    readings = Readings(rules, candles, rules.values_of(individual), whole, window, costs)
    held = whole.held[readings.lasted]
    trades, found = whole.trades[["symbol", "direction"]][held["trade"]], {}
    for symbol, bar in bars.items():
        flat, leaving = readings.when_flat(symbol, np.array([bar])), tuple[str, ...]()
        there = (held["bar"] == bar) & (trades["symbol"] == symbol)
        for side in rules.sides:
            if len(rows := readings.lasted[there & (trades["direction"] == side.direction)]):
                leaving = _holding(side.exits, readings.at_closes(symbol, rows))
        entering = {side.direction: _holding(side.entries, flat) for side in rules.sides}
        found[symbol] = NamesAtClose(entering, leaving)
    return found


def _holding(parts: Sequence[Named], row: OpenTrades) -> tuple[str, ...]:
    return tuple(part.name for part in parts if part.name and row.read(part.node)[0])


def _by_symbol(readings: Readings, chosen: NDArray[np.bool_]) -> Iterator[tuple[int, Integers]]:
    trades = np.flatnonzero(chosen)
    symbols = readings.replay.trades["symbol"][trades]
    return ((symbol, trades[symbols == symbol]) for symbol in np.unique(symbols).tolist())


def _closes(readings: Readings, trades: Integers) -> tuple[Integers, Integers]:
    """The rows of `held` at which these trades were read, and for each its place among them."""
    numbers = readings.replay.held["trade"][readings.lasted]
    own = np.isin(numbers, trades)
    return readings.lasted[own], trades.searchsorted(numbers[own])


def _first_to_hold(parts: Sequence[Named], rows: OpenTrades) -> Texts:
    names = np.full(len(rows.bar), None)
    for part in reversed(parts):
        names[rows.read(part.node)] = part.name
    return names


def _name_entries(readings: Readings, side: Side, symbol: int, trades: Integers) -> Texts:
    if len(side.entries) == 1:
        return np.full(len(trades), side.entries[0].name, object)
    signals = readings.replay.trades["signal_bar"][trades]
    return _first_to_hold(side.entries, readings.when_flat(symbol, signals))


def _name_exits(readings: Readings, side: Side, symbol: int, trades: Integers) -> Texts:
    """By the close at which the exit came due. A trade that a reduction ended has no name."""
    rows, owners = _closes(readings, trades)
    before = readings.replay.trades["exit_bar"][trades] - 1
    if (halted := each_symbol(readings.candles)[symbol].halted) is not None:  # it may have waited
        before = np.maximum.accumulate(np.arange(len(halted)) * ~halted)[before]
    late = readings.replay.held["bar"][rows] >= before[owners] + side.fills_at_close
    found = _first_to_hold(side.exits, readings.at_closes(symbol, rows[late]))
    due, names = found.astype(bool), np.full(len(trades), None)
    named, first = np.unique(owners[late][due], return_index=True)
    names[named] = found[due][first]
    return names


def _name_stops(
    readings: Readings, side: Side, symbol: int, trades: Integers
) -> tuple[Texts, Texts]:
    """The name and the kind of the level that set the stop. A trail set what no other did."""
    levels = [Named(None, side.stop, INITIAL)] if side.stop else []
    levels += side.moving_stops
    labels = [(level.name, level.kind) for level in levels]
    labels.append((None, TRAILING if side.trail else None))
    if not levels or len(set(labels if side.trail else labels[:-1])) == 1:
        chosen = np.zeros(len(trades), np.int64)
    else:
        chosen, prices = _tightest(readings, side, symbol, trades)
        chosen[~_were_in_force(readings, symbol, trades, prices)] = -1
    names, kinds = np.array(labels, object)[chosen].T
    return names, kinds


def _tightest(
    readings: Readings, side: Side, symbol: int, trades: Integers
) -> tuple[Integers, Floats]:
    """Of `stop` and the moving stops, which went furthest in each trade, and its price there.

    Of two that did, it is the first to get there, since a stop moves only to a tighter price.
    """
    everyone = np.arange(len(trades))
    found: list[tuple[Integers, Integers, Floats]] = []  # of each level: trades, bars and prices
    if side.stop:
        found.append((everyone, np.full(len(trades), -1), readings.replay.trades["stop"][trades]))
    if side.moving_stops:
        rows, owners = _closes(readings, trades)
        read = readings.at_fills(symbol, trades), readings.at_closes(symbol, rows)
        owners, bars = np.append(everyone, owners), np.concatenate([each.bar for each in read])
        for level in side.moving_stops:
            found.append((owners, bars, np.concatenate([each.read(level.node) for each in read])))
    levels = np.repeat(np.arange(len(found)), [len(each[0]) for each in found])
    columns: list[NDArray[Any]] = [np.concatenate(column) for column in zip(*found, strict=True)]
    owners, bars, prices = columns
    order = np.lexsort([levels, bars, -side.direction * prices, owners])  # a missing price is last
    best = order[owners[order].searchsorted(everyone)]
    return levels[best], prices[best]


def _were_in_force(
    readings: Readings, symbol: int, trades: Integers, prices: Floats
) -> NDArray[np.bool_]:
    """Whether these are the stops that the broker recorded for the trades' last bars."""
    held, candles = readings.replay.held, each_symbol(readings.candles)[symbol]
    own = held[np.isin(held["trade"], trades)]
    last = own[own["bar"] == readings.replay.trades["exit_bar"][own["trade"]]]
    terms = terms_of(readings.costs, candles.instrument)
    if terms.tick:
        pairs = zip(prices.tolist(), candles.columns["close"][last["bar"] - 1], strict=True)
        prices = np.array([on_tick(terms, *p) if math.isfinite(p[0]) else p[0] for p in pairs])
    endless = np.isinf(prices) & np.isnan(last["stop"])  # which is recorded as none
    same: NDArray[np.bool_] = np.isclose(prices, last["stop"], rtol=1e-9, atol=0) | endless
    return same
