"""From an engine's trades to money: the equity at each close, and each trade's record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.costs import Accrual, Costs, accrual
from backtest.excursions import Excursions, excursions
from backtest.records import Reason, Records
from backtest.window import Window
from ohlcv.candles import Candles, Floats, Integers, utc_index


@dataclass(frozen=True, eq=False)
class Ledger:
    """Only `equity` and `table` are in money. All else is in units of the capital."""

    trades: Records
    candles: Candles
    window: Window
    costs: Costs

    def equity(self) -> pd.Series[float]:
        """At each close of the window."""
        bars = np.arange(self.window.first, self.window.last + 1)
        values = np.ones(len(bars))
        later, trade = self._latest_trades()
        marked = self._marked(later, trade, self.candles.columns["close"][later])
        held = later < self.trades["exit_bar"][trade]
        values[later - bars[0]] = np.where(held, marked, self.trades["equity_after"][trade])
        times = utc_index(self.candles.times[bars])
        return pd.Series(self.costs.capital * values, index=times, name="equity")

    def table(self) -> pd.DataFrame:
        """A row for each trade, as docs/trading.md describes it."""
        trades, times, capital = self.trades, self.candles.times, self.costs.capital
        reasons = np.array([reason.name.lower() for reason in Reason])
        units, profit = capital * self._units, trades["equity_after"] - trades["equity_before"]
        fees = sum(trades[f"{end}_price"] * trades[f"{end}_fee"] for end in ("entry", "exit"))
        return pd.DataFrame(
            {
                "side": np.where(trades["direction"] > 0, "long", "short"),
                "signal_time": utc_index(times[trades["entry_bar"] - 1]),
                "entry_time": utc_index(times[trades["entry_bar"]]),
                "entry_price": trades["entry_price"],
                "exit_time": utc_index(times[trades["exit_bar"]]),
                "exit_price": trades["exit_price"],
                "reason": reasons[trades["reason"]],
                "stop": trades["stop"],
                "target": trades["target"],
                "size": trades["size"],
                "units": units,
                "fees": units * fees,
                "holding_cost": capital * self._holding_costs(),
                "profit": capital * profit,
                "return": profit / trades["equity_before"],
                "bars": trades["last_held"] - trades["entry_bar"] + 1,
                "best": self._excursions.best,
                "worst": self._excursions.worst,
            }
        )

    def first_wipeout(self) -> int | None:
        """The first bar inside which a trade may have had no equity left, and yet lived on."""
        trades, columns = self.trades, self.candles.columns
        bars, trade = self._latest_trades()
        held = (bars <= trades["last_held"][trade]) & (trades["reason"][trade] != Reason.RUIN)
        bars, trade = bars[held], trade[held]
        # A stop spares its trade the rest of the bar.
        worst = trades["entry_price"] * (1 + trades["direction"] * self._excursions.worst)
        prices = np.where(
            trades["direction"][trade] > 0,
            np.maximum(columns["low"][bars], worst[trade]),
            np.minimum(columns["high"][bars], worst[trade]),
        )
        wiped = bars[self._marked(bars, trade, prices) <= 0]
        return int(wiped[0]) if len(wiped) else None

    def _latest_trades(self) -> tuple[Integers, Integers]:
        """The bars from the first entry on, and for each the last trade that had been entered."""
        entries, end = self.trades["entry_bar"], self.window.last + 1
        bars = np.arange(entries[0] if len(entries) else end, end)
        return bars, np.searchsorted(entries, bars, side="right") - 1

    def _marked(self, bars: Integers, trade: Integers, prices: Floats) -> Floats:
        """The equity in these trades at these prices, with the costs up to these bars' closes."""
        trades, units = self.trades, self._units
        balance = trades["equity_before"] - units * trades["entry_price"] * trades["entry_fee"]
        move = prices - trades["entry_price"][trade]
        marked: Floats = balance[trade] + (trades["direction"] * units)[trade] * move
        if self.costs.has_rates:
            since = self._accrual.at_open[trades["entry_bar"]]
            marked -= self._charges[trade] * (self._accrual.at_close[bars] - since[trade])
        return marked

    def _holding_costs(self) -> Floats:
        trades = self.trades
        if not self.costs.has_rates:
            return np.zeros(len(trades))
        (at_open, at_close), exits = self._accrual, trades["exit_bar"]
        until = np.where(trades["last_held"] < exits, at_open[exits], at_close[exits])
        paid: Floats = self._charges * (until - at_open[trades["entry_bar"]])
        return paid

    @cached_property
    def _units(self) -> Floats:
        trades = self.trades
        stake = trades["size"] * trades["equity_before"]
        units: Floats = stake / (trades["entry_price"] * (1 + trades["entry_fee"]))
        return units

    @cached_property
    def _charges(self) -> Floats:
        rate = self.costs.rate
        return self._units * np.where(self.trades["direction"] > 0, rate(1), rate(-1))

    @cached_property
    def _accrual(self) -> Accrual:
        return accrual(self.candles)

    @cached_property
    def _excursions(self) -> Excursions:
        return excursions(self.trades, self.candles, self.costs.slippage)
