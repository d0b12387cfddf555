"""What scores populations for a search, which cannot tell where the work is done."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from backtest.costs import Costs
from backtest.engine import Engine, open_engine
from backtest.metrics import METRICS, derive_metrics
from backtest.window import Window
from ohlcv.candles import Candles, Floats
from optimizer.options import Acceleration
from strategy.rules import Rules


class Job(NamedTuple):
    series: str  # the fingerprint of bars that are loaded
    window: Window
    population: Floats


class Evaluator(Protocol):
    """Scores one strategy at one level of costs, on any number of series."""

    @property
    def engine(self) -> str:
        """What it really runs on, like `device`. Both are known once a series is loaded."""

    @property
    def device(self) -> str: ...

    @property
    def workers(self) -> int: ...

    def load(self, candles: Candles) -> str:
        """Make bars available, and return their fingerprint. Each load needs its own `drop`."""

    def drop(self, series: str) -> None: ...

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        """For each job, a row for each individual and a column for each of METRICS."""

    def close(self) -> None:
        """Let go of every series, and of whatever it started."""


class LocalEvaluator:
    """Scores in this process, on the engine's own threads."""

    def __init__(self, rules: Rules, costs: Costs, acceleration: Acceleration) -> None:
        self.engine = acceleration.engine
        self.device = acceleration.device
        self.workers = acceleration.workers or 1
        self._rules = rules
        self._costs = costs
        self._series: dict[str, tuple[Candles, Engine]] = {}
        self._loads: Counter[str] = Counter()
        self._lock = threading.Lock()

    def load(self, candles: Candles) -> str:
        series = candles.fingerprint
        with self._lock:
            if series not in self._series:
                engine = open_engine(
                    self._rules,
                    candles,
                    engine=self.engine,
                    device=self.device,
                    threads=self.workers if self.workers > 1 else None,
                )
                self.engine, self.device = engine.name, engine.device
                self._series[series] = candles, engine
            self._loads[series] += 1
        return series

    def drop(self, series: str) -> None:
        with self._lock:
            if self._loads[series] <= 1:
                del self._series[series], self._loads[series]
            else:
                self._loads[series] -= 1

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        return [self._score(job) for job in jobs]

    def close(self) -> None:
        with self._lock:
            self._series.clear()
            self._loads.clear()

    def _score(self, job: Job) -> Floats:
        candles, engine = self._series[job.series]
        # Compiled code does not check its indices.
        if not 0 <= job.window.first <= job.window.last < len(candles):
            raise ValueError(f"{job.window} does not lie within {len(candles)} bars.")
        if not len(job.population):
            return np.empty((0, len(METRICS)))
        tallies = engine.score(job.population, job.window, self._costs)
        return derive_metrics(tallies, candles, job.window, self._costs)


@contextmanager
def open_evaluator(rules: Rules, costs: Costs, acceleration: Acceleration) -> Iterator[Evaluator]:
    with closing(LocalEvaluator(rules, costs, acceleration)) as evaluator:
        yield evaluator
