"""Returns and trades over time, and the same by the day, which is how often they are looked at."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.result import Result
from backtest.trades import instants
from ohlcv.candles import Floats, Integers
from ohlcv.timeframes import DAY, YEAR

_RUIN = 1e-9  # the share of the equity that stands for none, so that it has a logarithm


class Days(NamedTuple):
    """In logarithms of the equity, from each day's start. Longer bars are each a day of this kind.

    The extremes are there so that a limit holds on every bar, and not only at a day's end.
    """

    change: Floats
    low: Floats
    high: Floats
    fall: Floats  # the largest drawdown inside the day
    trades: Floats


@dataclass(frozen=True, eq=False)
class TrackRecord:
    start: int  # the time of the bar before the first
    times: Integers
    returns: Floats
    entries: Integers  # the time of each trade's first bar
    bar_length: int

    @classmethod
    def of(cls, results: Sequence[Result], bar_length: int) -> TrackRecord:
        """Symbols that were traded apart count equally, as in the walk-forward."""
        each = []
        for result in results:
            equity = np.append(result.costs.capital, result.equity)
            returns = np.diff(equity) / np.where(equity[:-1] > 0, equity[:-1], np.inf)
            each.append(pd.Series(returns, instants(result.equity.index)))
        mean = pd.concat(each).groupby(level=0).sum() / len(results)
        entries = np.concatenate([instants(result.trades["entry_time"]) for result in results])
        times = mean.index.to_numpy()
        return cls(int(times[0]) - bar_length, times, np.asarray(mean), entries, bar_length)

    @classmethod
    def in_turn(cls, records: Sequence[TrackRecord]) -> TrackRecord:
        names = "times", "returns", "entries"
        times, returns, entries = (np.concatenate([getattr(r, n) for r in records]) for n in names)
        return cls(records[0].start, times, returns, entries, records[0].bar_length)

    def between(self, after: int, until: float = math.inf) -> TrackRecord:
        bars, trades = ((after < each) & (each <= until) for each in (self.times, self.entries))
        kept = self.times[bars], self.returns[bars], self.entries[trades]
        return TrackRecord(max(after, self.start), *kept, self.bar_length)

    @property
    def end(self) -> int:
        return int(self.times[-1]) if len(self.times) else self.start

    @property
    def years(self) -> float:
        return (self.end - self.start) / YEAR

    @property
    def total_return(self) -> float:
        return float(np.prod(np.maximum(1 + self.returns, 0))) - 1

    @property
    def volatility(self) -> float:
        """Of a year, as the Sharpe ratio has it."""
        count = len(self.returns)
        return float(self.returns.std(ddof=1)) * math.sqrt(count / self.years) if count > 1 else 0.0

    @property
    def sharpe(self) -> float | None:
        volatility = self.volatility
        return float(self.returns.sum()) / self.years / volatility if volatility else None

    @property
    def day_length(self) -> int:
        return max(DAY, self.bar_length)

    def day_of(self, times: Integers) -> Integers:
        # Stamps of daily bars move with the clocks, and months differ in length.
        slack = self.bar_length // 4 if self.bar_length >= DAY else 1
        return np.maximum((times - self.start - slack) // self.day_length, 0)

    def by_day(self) -> Days:
        """Days count from `start`, and one on which the market was closed has zeros."""
        day = self.day_of(self.times)
        count = int(day[-1]) + 1 if len(day) else 0
        logs = pd.Series(np.log(np.maximum(1 + self.returns, _RUIN)))
        level = logs.groupby(day).cumsum()
        peak = level.groupby(day).cummax().clip(lower=0)
        low, high, fall = np.zeros((3, count))
        np.minimum.at(low, day, level.to_numpy())
        np.maximum.at(high, day, level.to_numpy())
        np.maximum.at(fall, day, (peak - level).to_numpy())
        trades = np.bincount(self.day_of(self.entries), minlength=count).astype(np.float64)
        return Days(np.bincount(day, logs, count).astype(np.float64), low, high, fall, trades)
