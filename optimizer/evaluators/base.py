"""What scores populations for a search, which cannot tell where the work is done."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import Engine, open_worker_engine
from backtest.hardware.allocation import Allocation, allocate_or_fall_back
from backtest.hardware.devices import Hardware, WorkerSpec
from backtest.hardware.fallback import Fallback, describe_fallback
from backtest.metrics import METRICS, derive_metrics
from backtest.window import Window
from ohlcv.candles import Candles, Floats
from ohlcv.panel import each_symbol
from optimizer.options import Acceleration
from strategy.rules import Rules


class Job(NamedTuple):
    series: str  # the key of bars that are loaded
    window: Window
    population: Floats

    def score(self, candles: Candles, engine: Engine, costs: Costs) -> Floats:
        if not len(self.population):
            return np.empty((0, len(METRICS)))
        tallies = engine.score(self.population, self.window, costs)
        return derive_metrics(tallies, candles, self.window, costs)


class Evaluator(ABC):
    """Scores one strategy at one level of costs, on any number of series."""

    def __init__(self) -> None:
        self._series: dict[str, Any] = {}  # what `_prepare` made of each
        self._symbols: dict[str, int] = {}  # more than one in a portfolio
        self._loads: Counter[str] = Counter()
        self._lock = threading.RLock()

    @property
    @abstractmethod
    def reports(self) -> Sequence[WorkerSpec]:
        """What each worker really got, once a series is loaded."""

    @property
    def engine(self) -> str:
        return self.reports[0].engine

    @property
    def device(self) -> str:
        return self.reports[0].device

    @property
    def workers(self) -> int:
        return len(self.reports)

    def load(self, candles: Candles) -> str:
        """Make bars available, and return their `key`. Each load needs its own `drop`."""
        series = candles.key
        with self._lock:
            if series not in self._series:
                self._symbols[series] = len(each_symbol(candles))
                self._series[series] = self._prepare(candles)
            self._loads[series] += 1
        return series

    def drop(self, series: str) -> None:
        with self._lock:
            if self._loads[series] > 1:
                self._loads[series] -= 1
                return
            self._release(series)
            del self._series[series], self._symbols[series], self._loads[series]

    def cells(self, job: Job) -> int:
        """The work of each of its individuals. A cell is one individual on one bar of a symbol."""
        return self._symbols[job.series] * (job.window.last + 1)

    @abstractmethod
    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        """For each job, a row for each individual and a column for each of METRICS."""

    def close(self) -> None:
        """Let go of every series, and of whatever it started."""
        with self._lock:
            self._series.clear()
            self._symbols.clear()
            self._loads.clear()

    @abstractmethod
    def _prepare(self, candles: Candles) -> object:
        """What to hold for a series, from its first load to its last drop."""

    def _release(self, series: str) -> None:  # noqa: B027
        """Called at the last drop, before the series can be loaded again."""


class LocalEvaluator(Evaluator):
    """Scores in this process, on the engine's own threads."""

    _series: dict[str, tuple[Candles, Engine]]

    def __init__(self, rules: Rules, costs: Costs, spec: WorkerSpec) -> None:
        super().__init__()
        self._rules, self._costs, self._spec = rules, costs, spec

    @property
    def reports(self) -> Sequence[WorkerSpec]:
        return [self._spec]

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        return [job.score(*self._series[job.series], self._costs) for job in jobs]

    def _prepare(self, candles: Candles) -> tuple[Candles, Engine]:
        engine = open_worker_engine(self._rules, candles, self._spec)
        self._spec = replace(self._spec, engine=engine.name, device=engine.device)
        return candles, engine


@contextmanager
def closing_on_failure(evaluator: Evaluator) -> Iterator[Evaluator]:
    try:
        yield evaluator
    except BaseException:
        with suppress(Exception):  # a failed device may fail again as it is freed
            evaluator.close()
        raise


def allocation_for(hardware: Hardware, acceleration: Acceleration) -> Allocation:
    """Where work would start on this machine, if the engine can do it."""
    return allocate_or_fall_back(
        hardware,
        engine=acceleration.engine,
        device=acceleration.device,
        workers=acceleration.workers,
        worker_memory=acceleration.worker_memory,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Placement:
    """After a fallback, the engine, the device and the workers are those that finished the work."""

    engine: str
    device: str
    workers: int
    precision: str  # the lowest in which any candidate was scored
    worker_reports: tuple[Mapping[str, Any], ...] = field(repr=False)  # what each worker got
    worker_cap: str | None  # why a GPU had fewer workers than were asked for
    fallback: Fallback | None


def describe_placement(placement: Placement) -> dict[str, Any]:
    """Its fields, ready for JSON."""
    return {
        "engine": placement.engine,
        "device": placement.device,
        "workers": placement.workers,
        "precision": placement.precision,
        "worker_reports": [dict(report) for report in placement.worker_reports],
        "worker_cap": placement.worker_cap,
        "fallback": describe_fallback(placement.fallback),
    }


def describe_worker(report: WorkerSpec) -> dict[str, Any]:
    """The part of a worker's report that is the same whenever a run is repeated."""
    return {name: getattr(report, name) for name in ("engine", "device", "visible", "threads")}
