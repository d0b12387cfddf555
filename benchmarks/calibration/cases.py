"""What is calibrated: a market, the strategy that searches it, and the costs."""

import statistics
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from backtest.costs import Costs
from backtest.result import backtest_individual
from benchmarks.calibration import traps
from benchmarks.calibration.markets import BAND, BAR_LENGTH, BARS_A_YEAR, RSI_WINDOW, Market
from evobt import Strategy
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from ohlcv.panel import PORTFOLIO, join
from ohlcv.support.notices import withholding
from ohlcv.synthetic import simulate
from strategy.base import trace
from strategy.builtin import BUILT_IN, DEFAULT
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
    market: Market | Callable[[Generator], traps.Frames]
    strategy: type[Strategy]
    costs: Costs
    series: int = 200  # for the confirmation

    def simulate(self, seed: int, years: float = YEARS) -> dict[str, Candles]:
        """No two cases share their draws. Only a `Market` can be of any length."""
        name = f"{self.title} {self.strategy.__name__}"
        random = np.random.default_rng([zlib.crc32(name.encode()), seed])
        rules = rules_of(self.strategy, BAR_LENGTH)
        if isinstance(self.market, Market):
            return {"": self.market.simulate(rules.warmup + round(years * BARS_A_YEAR), random)}
        extra = tuple(rules.columns & {"average"})
        with withholding():
            symbols = {n: open_candles(own, extra=extra) for n, own in self.market(random).items()}
            return {PORTFOLIO: join(symbols)} if rules.max_positions else symbols


def _planted(sharpe: int, pull: float) -> Case:
    return Case(str(sharpe), Market(pull=pull), _REVERSION, Costs())


def _rebounding(share: float, random: Generator) -> traps.Frames:
    return {"": simulate(int(random.integers(2**32)), rebound=share)}


def _narrow(share: float, series: int = 30) -> Case:
    title = f"`demo:edge`'s market, with {share:.0%} of its rebound"
    return Case(title, partial(_rebounding, share), BUILT_IN[DEFAULT], Costs(), series)


_REVERSION, _BREAKOUT = BUILT_IN["rsi_reversion"], BUILT_IN["breakout"]
NO_EDGE = {
    "clustered": Case("Clustered volatility, fat tails", Market(), _REVERSION, FREE),
    "drift": Case("The same, rising 80% a year", Market(drift=0.8), _BREAKOUT, FREE),
    "falls": Case("Volatility rises after falls", Market(asymmetric=True), _REVERSION, FREE),
    "jumps": Case("Downward jumps, against a breakout", Market(jumps=50), _BREAKOUT, FREE),
    "faded-jumps": Case("Downward jumps, against a reversion", Market(jumps=50), _REVERSION, FREE),
    "column": Case(
        "An average that came with the file", traps.with_average, traps.FollowsAverage, FREE
    ),
    "ticks": Case("Rules on equal prices", traps.on_ticks, traps.EqualExtremes, FREE),
    "zones": Case(
        "Four symbols stamped at different hours", traps.in_four_zones, traps.Fades, FREE
    ),
    "bad-opens": Case("Bad opening prints", traps.with_bad_opens, traps.BidsLow, Costs()),
    "portfolio": Case("A portfolio that buys laggards", traps.basket, traps.BuysLaggards, FREE),
}
# Each pull was set so that `true_sharpe` gives about the ratio that it is named for.
PLANTED = {
    "sharpe-1": _planted(1, 0.052),
    "sharpe-2": _planted(2, 0.094),
    "sharpe-3": _planted(3, 0.135),
}
NARROW = {"noise": _narrow(0, 100), "narrow": _narrow(1), "weak": _narrow(0.2)}
CASES = NO_EDGE | PLANTED | NARROW

rules_of: Callable[[type[Strategy], int], Rules] = cache(trace)


@cache
def future_of(name: str) -> Candles | None:
    """A long path of a `Market`. A Sharpe ratio on it has a standard error of 0.1."""
    case = CASES[name]
    return case.simulate(2 * 10**6, 100)[""] if isinstance(case.market, Market) else None


def true_sharpe(case: Case, paths: int = TRUTH_PATHS) -> tuple[float, float]:
    """The true rule's yearly Sharpe ratio after costs, and its standard error."""
    rules = rules_of(case.strategy, BAR_LENGTH)
    ratios = []
    for path in range(paths):
        (candles,) = case.simulate(10**6 + path, TRUTH_YEARS).values()
        result = backtest_individual(
            rules, candles, rules.encode(TRUE_RULE), start=None, end=None, costs=case.costs
        )
        ratios.append(result.metrics["sharpe"])
    return statistics.fmean(ratios), statistics.stdev(ratios) / paths**0.5
