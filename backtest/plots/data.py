"""All that is shown of one set of parameters on one symbol, or on a portfolio and its symbols."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.engines.numpy_series import Host, PanelHost
from backtest.plots.indicators import Pane, read_indicators
from backtest.records import Records
from backtest.result import Result, buy_and_hold, fills_by_trade, held_bars
from backtest.window import Window, find_window
from ohlcv.candles import Candles, Floats, utc_index
from ohlcv.panel import Panel
from strategy.rules import Rules


@dataclass(frozen=True, eq=False)
class Prices:
    """What the price chart of one symbol shows. It has no equity, which may be an account's."""

    candles: Candles
    traded: Window
    held_out: Window | None
    trades: pd.DataFrame  # labelled by their positions in `PlotData.trades`
    levels: pd.DataFrame  # the stop and the target on each bar held. `trade` is such a label
    fills: pd.DataFrame  # with such a `trade` too
    panes: list[Pane]  # the strategy's indicators. The first pane is the price's


@dataclass(frozen=True, eq=False)
class PlotData:
    """Keep one for as long as it is on show: it works out each of its series only once."""

    rules: Rules
    candles: Candles
    individual: Floats
    result: Result  # a backtest, or a run's training window
    holdout: Result | None = None
    known_benchmarks: Sequence[Result] = ()  # which spare `benchmarks` their backtests

    @property
    def results(self) -> tuple[Result, ...]:
        return (self.result,) if self.holdout is None else (self.result, self.holdout)

    @property
    def is_portfolio(self) -> bool:
        return isinstance(self.candles, Panel)

    @property
    def has_rungs(self) -> bool:
        """If so, a trade's two prices are averages."""
        return any(side.rungs for side in self.rules.sides)

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        return tuple(find_window(self.candles, 0, one.start, one.end) for one in self.results)

    @cached_property
    def benchmarks(self) -> tuple[Result, ...]:
        """Buy-and-hold on each window."""
        if self.known_benchmarks:
            return tuple(self.known_benchmarks)
        # A portfolio's symbol is bought only once it has warmed up, as in the result's own figure.
        candles = self.candles.warming_up(self.rules.pinned(self.individual).warmup)
        return tuple(buy_and_hold(candles, each, self.result.costs) for each in self.windows)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Those of all windows, in order."""
        return pd.concat([result.trades for result in self.results], ignore_index=True)

    @cached_property
    def prices(self) -> Prices:
        """Of the one symbol. A portfolio has them only for each `member`."""
        if self.is_portfolio:
            raise TypeError("A portfolio has no prices of its own")
        windows, host = self.windows, Host(self.candles)
        traded = Window(windows[0].first, windows[-1].last)
        held_out = windows[-1] if self.holdout else None
        return self._prices(self.candles, host, traded, held_out, self.trades)

    @cached_property
    def members(self) -> list[str]:
        """A portfolio's symbols that have bars in its windows."""
        names = self.candles.members if isinstance(self.candles, Panel) else ()
        return [name for name in names if self._own(name, self.windows[0], self.windows[-1])]

    def member(self, name: str) -> Prices:
        """Of one of `members`. It is not kept, since there may be thousands."""
        first, last = self.windows[0], self.windows[-1]
        if (traded := self._own(name, first, last)) is None:
            raise KeyError(name)
        held_out = self._own(name, last, last) if self.holdout else None
        trades = self.trades[self.trades["symbol"] == name]
        host = self._host.members[name]
        return self._prices(self._panel.member(name), host, traded, held_out, trades)

    @property
    def _panel(self) -> Panel:
        if not isinstance(self.candles, Panel):
            raise TypeError("Only a portfolio has members")
        return self.candles

    @cached_property
    def _host(self) -> PanelHost:
        """One for all members, so that a cross-section is computed once."""
        return PanelHost(self._panel)

    @cached_property
    def _held(self) -> Records:
        held = np.concatenate([held_bars(result) for result in self.results])
        held["trade"][len(held_bars(self.result)) :] += len(self.result.trades)
        return held

    @cached_property
    def _fills(self) -> pd.DataFrame:
        first, *later = map(fills_by_trade, self.results)
        shifted = (each.assign(trade=each["trade"] + len(self.result.trades)) for each in later)
        return pd.concat([first, *shifted], ignore_index=True)

    def _own(self, name: str, first: Window, last: Window) -> Window | None:
        """A member's bars from one of the account's windows to another."""
        start, stop = self._panel.places[name].searchsorted([first.first, last.last + 1]).tolist()
        return Window(start, stop - 1) if start < stop else None

    def _prices(
        self,
        candles: Candles,
        host: Host,
        traded: Window,
        held_out: Window | None,
        trades: pd.DataFrame,
    ) -> Prices:
        held = self._held[np.isin(self._held["trade"], trades.index)]
        levels = pd.DataFrame(held[["trade", "stop", "target"]])
        levels = levels.assign(time=utc_index(candles.times[held["bar"]]))
        panes = read_indicators(self.rules, candles, self.individual, host)
        fills = self._fills[self._fills["trade"].isin(trades.index)]
        return Prices(candles, traded, held_out, trades, levels, fills, panes)
