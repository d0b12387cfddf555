"""All that a finished search was made of, in memory: what it takes to examine or repeat it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from backtest.costs import Costs
from backtest.result import Result, backtest_individual
from backtest.window import Window
from ohlcv.candles import Candles, Floats
from optimizer.holdout import Part
from optimizer.options import SearchOptions
from strategy.rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    rules: Rules  # with the ranges that were searched
    parts: Mapping[str, Part]  # by symbol
    options: SearchOptions  # with the generations that it ran, if a time limit ended it
    costs: Costs
    seed: int
    winner: Floats
    member: int | None = None  # of the front, if one was picked to stand as `winner`
    trials: pd.DataFrame  # as `Run.trials`

    def backtest(self, individual: Floats, candles: Candles, window: Window) -> Result:
        """With the rules and costs of the search."""
        start, end = window.bounds(candles)
        return backtest_individual(
            self.rules, candles, individual, start=start, end=end, costs=self.costs
        )
