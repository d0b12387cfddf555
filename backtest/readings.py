"""What the rules read of the trade and the account in a replay, worked out from its records.

The records have it only for the closes of open positions. This adds the signals and the fills.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.broker.state import POSITION, terms_of
from backtest.costs import Costs, known_spreads
from backtest.engines.numpy_series import Host, PanelHost
from backtest.open_trades import OpenTrades, costs_at_fill, facts_at_fill
from backtest.records import FACTS, FillKind, Records, Replay
from backtest.window import Window, previous_day_ends
from features.graph.node import DAY_RETURN, Node, Op, reads_account
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import Panel, each_symbol
from strategy.rules import Rules

_VALUED = ("account.equity", "account.drawdown", DAY_RETURN)
_STILL_OPEN = -1  # in place of a Reason


@dataclass(frozen=True)
class _Rows(OpenTrades):
    """They also know the account as it stood at each row's signal."""

    signalled: OpenTrades | None = None

    def _compute(self, node: Node) -> NDArray[Any]:
        if node.op is Op.AT_SIGNAL and self.signalled:
            return self.signalled.read(node.args[0])
        return super()._compute(node)


@dataclass(frozen=True, eq=False)
class Readings:
    """Each method is about one symbol, by its number. `trades` and `rows` are positions in the
    replay's `trades` and `held`."""

    rules: Rules
    candles: Candles
    genes: Mapping[str, float]
    replay: Replay
    window: Window
    costs: Costs

    def when_flat(self, symbol: int, bars: Integers) -> OpenTrades:
        """At these closes, for the parts that cannot read the open trade."""
        none, facts = np.full(len(bars), np.nan), self._account(symbol, bars)
        return OpenTrades(self._hosts[symbol], self.genes, bars, bars, none, none, facts)

    def at_fills(self, symbol: int, trades: Integers) -> OpenTrades:
        rows = self.replay.trades[trades]
        flat, price = self.when_flat(symbol, rows["signal_bar"]), rows["first_price"]
        facts = {**flat.facts, **facts_at_fill(price)}
        if len(self.replay.facts):
            facts |= self._costs_at_fill(symbol, trades)
        return _Rows(flat.host, self.genes, flat.bar, flat.bar, price, price, facts, flat)

    def at_closes(self, symbol: int, rows: Integers) -> OpenTrades:
        held, recorded = self.replay.held[rows], self.replay.facts
        trades = self.replay.trades[held["trade"]]
        flat = self.when_flat(symbol, trades["signal_bar"])
        facts = dict(zip(FACTS, recorded[rows].T, strict=True)) if len(recorded) else {}
        price = facts.get("entry_price", trades["first_price"])
        return _Rows(flat.host, self.genes, flat.bar, held["bar"], price, held["best"], facts, flat)

    @cached_property
    def lasted(self) -> Integers:
        """The rows at whose close the position was still open, and so was read."""
        return np.flatnonzero(~np.isnan(self.replay.held["best"]))

    @cached_property
    def _hosts(self) -> list[Host]:
        if isinstance(self.candles, Panel):
            return list(PanelHost(self.candles).members.values())
        return [Host(self.candles)]

    @cached_property
    def entries(self) -> Records:
        """Each trade's first fill."""
        entries: Records = self.replay.fills[self.replay.fills["kind"] == FillKind.ENTRY]
        return entries.take(np.argsort(entries["trade"]))

    def _costs_at_fill(self, symbol: int, trades: Integers) -> dict[str, Floats]:
        candles, fills = each_symbol(self.candles)[symbol], self.entries[trades]
        terms: Any = terms_of(self.costs, candles.instrument)
        if (spreads := known_spreads(candles)) is not None:
            signals = self.replay.trades["signal_bar"][trades]
            terms = terms._replace(half_spread=spreads[signals] / 2)
        opened, sides = np.zeros(len(fills), POSITION), self.replay.trades["direction"][trades]
        opened["side"], opened["entry_price"] = sides, sides * fills["price"]
        opened["units"], opened["fees"] = np.abs(fills["units"]), fills["fee"]
        return costs_at_fill(opened.view(np.recarray), terms)

    def _account(self, symbol: int, bars: Integers) -> dict[str, Floats]:
        """`account` and `last_trade`, before any fill at these closes."""
        if not self._reads_account:
            return {}
        closes = self._place(symbol, bars)
        facts = {name: values[closes] for name, values in self._valued.items()}
        own = np.flatnonzero(self.replay.trades["symbol"] == symbol)
        trades, count = self.replay.trades[own], self._gone[own].searchsorted(closes, "right")
        numbers = np.arange(len(own) + 1)
        last_gain = np.maximum.accumulate(numbers * np.append(True, trades["profit"] >= 0))
        returns = np.append(np.nan, trades["profit"] / trades["equity_before"])
        return facts | {
            "last_trade.losing_streak": (numbers - last_gain)[count].astype(np.float64),
            "last_trade.profit": returns[count],
            "last_trade.bars_ago": bars - np.append(-np.inf, trades["exit_bar"])[count],
        }

    @cached_property
    def _reads_account(self) -> bool:
        return reads_account(*self.rules.roots)

    @cached_property
    def _gone(self) -> Integers:
        """For each trade, the first of the window's closes at which the rules found it ended."""
        trades, held = self.replay.trades, self.replay.held[self.lasted]
        gone = self._place(trades["symbol"], trades["exit_bar"])
        gone[held["trade"][held["bar"] == trades["exit_bar"][held["trade"]]]] += 1
        return np.where(trades["reason"] == _STILL_OPEN, len(self.window), gone)

    @cached_property
    def _valued(self) -> dict[str, Floats]:
        """`account` at each of the window's closes."""
        replay, at_close = self.replay, self.rules.sides[0].fills_at_close
        trades, closes = replay.trades, np.arange(len(replay.equity))
        earlier = np.append(1.0, replay.equity)  # one place on, after the capital
        entered = self._place(trades["symbol"], trades["entry_bar"])
        equity = self._before_entries(entered, earlier[:-1]) if at_close else replay.equity
        peak = np.maximum(np.maximum.accumulate(earlier)[:-1], equity)
        eves = previous_day_ends(self.candles, self.window, self.rules.roots)
        with np.errstate(all="ignore"):  # after a ruin
            day_return = equity / earlier[eves + 1] - 1
        figures = self.costs.capital * equity, 1 - equity / peak, day_return
        valued = dict(zip(_VALUED, figures, strict=True))
        if at_close:  # only a position that was read there can leave or change at a close
            held = replay.held[self.lasted]
            read = self._place(trades["symbol"][held["trade"]], held["bar"])
            for name, values in valued.items():
                values[read] = replay.facts[self.lasted, FACTS.index(name)]
        begun = np.sort(entered + at_close).searchsorted(closes, "right")
        ended = np.sort(self._gone).searchsorted(closes, "right")
        return valued | {"account.positions": (begun - ended).astype(np.float64)}

    def _before_entries(self, entered: Integers, before: Floats) -> Floats:
        """The equity without what the entries at each close cost. `before` is that a bar ago."""
        fills, symbols = self.entries, self.replay.trades["symbol"]
        closes = np.concatenate([each.columns["close"] for each in each_symbol(self.candles)])
        starts = self.candles.starts[symbols] if isinstance(self.candles, Panel) else 0
        paid = fills["fee"] + fills["units"] * (fills["price"] - closes[starts + fills["bar"]])
        equity = self.replay.equity + np.bincount(entered, paid, len(before))
        # An idle account is exactly where it was, which a rule such as `drawdown <= 0` can tell.
        return np.where(np.isclose(equity, before, rtol=1e-13, atol=0), before, equity)

    def _place(self, symbols: Integers | int, bars: Integers) -> Integers:
        """Symbols' own bars as closes of the window."""
        if isinstance(self.candles, Panel):
            bars = self._places[self.candles.starts[symbols] + bars]
        return bars - self.window.first

    @cached_property
    def _places(self) -> Integers:
        assert isinstance(self.candles, Panel)
        return np.concatenate(list(self.candles.places.values()))


def with_open_trades(replay: Replay) -> Replay:
    """A replay of symbols that go on, with a row for each open trade, so that its numbers match.

    Such a row has only what is known at the entry.
    """
    held = [book.position for book in replay.books if book.position.side]
    trades = replay.trades
    for position in sorted(held, key=lambda position: position.trade):
        row = np.zeros(1, trades.dtype)
        for name in ("symbol", "signal_bar", "entry_bar", "equity_before"):
            row[name] = position[name]
        row["direction"], row["first_price"] = position.side, position.side * position.first_price
        row["reason"], row["exit_bar"] = _STILL_OPEN, position.entry_bar
        trades = np.insert(trades, position.trade, row)
    return replay._replace(trades=trades)
