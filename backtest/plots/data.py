"""All that is shown of one set of parameters on one symbol."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.plots.indicators import Pane, read_indicators
from backtest.result import Result, buy_and_hold, held_bars
from backtest.window import Window, find_window
from ohlcv.candles import Candles, Floats, utc_index
from strategy.rules import Rules


@dataclass(frozen=True, eq=False)
class PlotData:
    """Keep one for as long as it is on show: it works out each of its series only once."""

    rules: Rules
    candles: Candles
    individual: Floats
    result: Result  # a backtest, or a run's training window
    holdout: Result | None = None

    @property
    def results(self) -> tuple[Result, ...]:
        return (self.result,) if self.holdout is None else (self.result, self.holdout)

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        return tuple(find_window(self.candles, 0, one.start, one.end) for one in self.results)

    @cached_property
    def benchmarks(self) -> tuple[Result, ...]:
        """Buy-and-hold on each window."""
        return tuple(buy_and_hold(self.candles, each, self.result.costs) for each in self.windows)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Those of all windows, in order."""
        return pd.concat([result.trades for result in self.results], ignore_index=True)

    @cached_property
    def levels(self) -> pd.DataFrame:
        """The stop and the target on each bar that was held. `trade` is a position in `trades`."""
        held = np.concatenate([held_bars(result) for result in self.results])
        held["trade"][len(held_bars(self.result)) :] += len(self.result.trades)
        levels = pd.DataFrame(held[["trade", "stop", "target"]])
        return levels.assign(time=utc_index(self.candles.times[held["bar"]]))

    @cached_property
    def panes(self) -> list[Pane]:
        """The strategy's indicators. The first pane is the price's."""
        return read_indicators(self.rules, self.candles, self.individual)
