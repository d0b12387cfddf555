"""What is calibrated: a market, the strategy that searches it, and the costs."""

import statistics
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.result import backtest_individual
from benchmarks.calibration.markets import BAND, BAR_LENGTH, BARS_A_YEAR, RSI_WINDOW, Market
from ohlcv.candles import Candles
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.rules import Rules

YEARS = 2  # after the warm-up

FREE = Costs(0, 0)  # costs would hide false alarms
# Stops, targets and the time limit are as far out of the way as the ranges allow.
TRUE_RULE = {
    "rsi_window": RSI_WINDOW,
    "band": BAND,
    "stop_atr": 6,
    "target_atr": 6,
    "max_hold": 200,
}
TRUTH_PATHS, TRUTH_YEARS = 50, 20


class Case(NamedTuple):
    title: str
    market: Market
    strategy: str
    costs: Costs
    series: int  # for the confirmation

    def simulate(self, seed: int, years: float = YEARS) -> Candles:
        """No two cases share their draws."""
        random = np.random.default_rng([zlib.crc32(f"{self.title} {self.strategy}".encode()), seed])
        bars = rules_of(self.strategy, BAR_LENGTH).warmup + round(years * BARS_A_YEAR)
        return self.market.simulate(bars, random)


def _planted(sharpe: int, pull: float, series: int) -> Case:
    return Case(str(sharpe), Market(pull=pull), "rsi_reversion", Costs(), series)


NO_EDGE = {
    "clustered": Case("Clustered volatility, fat tails", Market(), "rsi_reversion", FREE, 100),
    "drift": Case("The same, rising 80% a year", Market(drift=0.8), "breakout", FREE, 100),
    "falls": Case(
        "Volatility rises after falls", Market(asymmetric=True), "rsi_reversion", FREE, 100
    ),
    "jumps": Case("Downward jumps inside bars", Market(jumps=50), "breakout", FREE, 100),
}
# Each pull was set so that `true_sharpe` gives about the ratio that it is named for.
PLANTED = {
    "sharpe-1": _planted(1, 0.052, 30),
    "sharpe-2": _planted(2, 0.094, 30),
    "sharpe-3": _planted(3, 0.135, 100),
    "sharpe-4": _planted(4, 0.18, 30),
}
CASES = NO_EDGE | PLANTED


@cache
def rules_of(strategy: str, bar_length: int) -> Rules:
    return trace(BUILT_IN[strategy], bar_length)


def true_sharpe(case: Case, paths: int = TRUTH_PATHS) -> tuple[float, float]:
    """The true rule's yearly Sharpe ratio after costs, and its standard error."""
    rules = rules_of(case.strategy, BAR_LENGTH)
    ratios = []
    for path in range(paths):
        candles = case.simulate(10**6 + path, TRUTH_YEARS)
        result = backtest_individual(
            rules, candles, rules.encode(TRUE_RULE), start=None, end=None, costs=case.costs
        )
        ratios.append(result.metrics["sharpe"])
    return statistics.fmean(ratios), statistics.stdev(ratios) / paths**0.5
