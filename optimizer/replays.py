"""Backtests of a study's candidates on all its symbols, by the numba engine in this process."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.hardware.devices import DEFAULT_MEMORY
from backtest.metrics import derive_metrics
from backtest.records import Replay
from backtest.window import Window
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.timeframes import YEAR
from optimizer.study import Study
from strategy.rules import Rules


class Replays:
    def __init__(self, rules: Rules, bars: Sequence[tuple[Candles, Window]], costs: Costs) -> None:
        self.bars, self.costs = bars, costs
        memory = DEFAULT_MEMORY // len(bars)
        self.engines = [open_engine(rules, each, engine="numba", memory=memory) for each, _ in bars]

    @classmethod
    def on_training(cls, study: Study) -> Replays:
        bars = [(part.seen, part.train) for part in study.parts.values()]
        return cls(study.rules, bars, study.costs)

    @cached_property
    def years(self) -> float:
        """From the first bar of any symbol to the last."""
        times = [int(each.times[bar]) for each, w in self.bars for bar in (w.first, w.last)]
        return (max(times) - min(times)) / YEAR

    @property
    def periods(self) -> int:
        """How many returns there are."""
        return max(int(places[-1]) for places in self._places) + 1

    def metrics(self, population: Floats, costs: Costs | None = None) -> Floats:
        """Of shape (symbols, candidates, METRICS)."""
        costs = costs or self.costs
        return np.stack(
            [
                derive_metrics(engine.score(population, window, costs), candles, window, costs)
                for engine, (candles, window) in zip(self.engines, self.bars, strict=True)
            ]
        )

    def of(self, individual: Floats) -> list[Replay]:
        """One for each symbol."""
        pairs = zip(self.engines, self.bars, strict=True)
        return [engine.replay(individual, window, self.costs) for engine, (_, window) in pairs]

    def returns(self, replayed: Sequence[Replay]) -> Floats:
        """The mean over the symbols, whenever any has a bar. One with none, or ruined, gives 0."""
        total = np.zeros(self.periods)
        for replay, places in zip(replayed, self._places, strict=True):
            equity = replay.equity
            alive = equity[:-1] > 0
            total[places] += np.diff(equity) / np.where(alive, equity[:-1], np.inf)
        return total / len(replayed)

    @cached_property
    def _places(self) -> list[Integers]:
        times = [candles.times[w.first + 1 : w.last + 1] for candles, w in self.bars]
        shared = times[0] if len(times) == 1 else np.unique(np.concatenate(times))
        return [np.searchsorted(shared, each) for each in times]


def slice_starts(periods: int, slices: int) -> Integers:
    """Where each of so many stretches begins, whose lengths differ by at most one."""
    return np.arange(slices) * periods // slices
