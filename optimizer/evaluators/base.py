"""What scores populations for a search, which cannot tell where the work is done.

How evaluators know a series, and how long they hold it.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import Engine, open_seated
from backtest.hardware.allocation import Allocation, plan_seats
from backtest.hardware.devices import DeviceError, Hardware, WorkerSpec, find_hardware
from backtest.hardware.fallback import Fallback, fall_back
from backtest.metrics import METRICS, derive_metrics
from backtest.window import Window
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.failover import Supervisor
from optimizer.options import Acceleration
from strategy.rules import Rules


class Job(NamedTuple):
    series: str  # the key of bars that are loaded
    window: Window
    population: Floats

    def check_window(self, bars: int) -> None:
        """Compiled code does not check its indices."""
        if not 0 <= self.window.first <= self.window.last < bars:
            raise ValueError(f"{self.window} does not lie within {bars} bars.")


class Evaluator(Protocol):
    """Scores one strategy at one level of costs, on any number of series."""

    @property
    def engine(self) -> str:
        """What it really runs on, like `device`. Both are known once a series is loaded."""

    @property
    def device(self) -> str: ...

    @property
    def workers(self) -> int: ...

    @property
    def reports(self) -> Sequence[object]:
        """A dataclass for each worker, with what it really got."""

    def load(self, candles: Candles) -> str:
        """Make bars available, and return their `key`. Each load needs its own `drop`."""

    def drop(self, series: str) -> None: ...

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        """For each job, a row for each individual and a column for each of METRICS."""

    def close(self) -> None:
        """Let go of every series, and of whatever it started."""


class LocalEvaluator:
    """Scores in this process, on the engine's own threads."""

    workers = 1

    def __init__(self, rules: Rules, costs: Costs, seat: WorkerSpec) -> None:
        self.engine = seat.engine
        self.device = seat.device
        self._seat = seat
        self._rules = rules
        self._costs = costs
        self._series: LoadedSeries[tuple[Candles, Engine]] = LoadedSeries()

    @property
    def reports(self) -> Sequence[WorkerSpec]:
        return [replace(self._seat, engine=self.engine, device=self.device)]

    def load(self, candles: Candles) -> str:
        return self._series.load(candles, self._open)

    def drop(self, series: str) -> None:
        self._series.drop(series)

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        return [self._score(job) for job in jobs]

    def close(self) -> None:
        self._series.clear()

    def _open(self, candles: Candles) -> tuple[Candles, Engine]:
        engine = open_seated(self._rules, candles, self._seat)
        self.engine, self.device = engine.name, engine.device
        return candles, engine

    def _score(self, job: Job) -> Floats:
        candles, engine = self._series[job.series]
        job.check_window(len(candles))
        if not len(job.population):
            return np.empty((0, len(METRICS)))
        tallies = engine.score(job.population, job.window, self._costs)
        return derive_metrics(tallies, candles, job.window, self._costs)


def open_evaluator(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> AbstractContextManager[Supervisor]:
    """On the cluster, if one is named, and otherwise on this machine."""
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_on_cluster

        return open_on_cluster(rules, costs, acceleration, acceleration.cluster)
    hardware = find_hardware(engine=acceleration.engine, device=acceleration.device)
    return open_here(rules, costs, acceleration, hardware)


@contextmanager
def open_here(
    rules: Rules, costs: Costs, acceleration: Acceleration, hardware: Hardware
) -> Iterator[Supervisor]:
    """Threads in this process on a CPU; a pool on a GPU, or where workers are asked for."""
    cpu, allowed = fastest_on_cpu(hardware), acceleration.fallback
    seating, fallback = choose_seating(hardware, acceleration)
    if fallback:
        cause = DeviceError(fallback.cause)
        fall_back(fallback.device, cause, allowed=allowed, engine=seating.seats[0].engine)
    # With no number asked for, a cap is no surprise, and the summary explains it.
    if seating.note and acceleration.workers:
        notify(seating.note)

    def start(seating: Allocation) -> Evaluator:
        return start_evaluator(rules, costs, seating, timeout=acceleration.worker_timeout)

    with closing(
        Supervisor(start, rules, seating, cpu=cpu, may_fall_back=allowed, fallback=fallback)
    ) as evaluator:
        yield evaluator


def start_evaluator(
    rules: Rules, costs: Costs, seating: Allocation, *, timeout: float | None = None
) -> Evaluator:
    """An evaluator on exactly these seats, with no fallback."""
    if not seating.pool:
        return LocalEvaluator(rules, costs, seating.seats[0])
    from optimizer.evaluators.pool import PoolEvaluator

    return PoolEvaluator(rules, costs, seating.seats, timeout=timeout)


def choose_seating(
    hardware: Hardware, acceleration: Acceleration
) -> tuple[Allocation, Fallback | None]:
    """Where the work starts, and the fallback if that is the CPU for want of a GPU."""
    try:
        seating = plan_for(hardware, acceleration)
    except DeviceError as error:
        return fastest_on_cpu(hardware), Fallback(acceleration.device, str(error))
    wanted = acceleration.device != "cpu" and acceleration.engine != "numba"
    if wanted and hardware.cause and seating.seats[0].device == "cpu":
        return seating, Fallback(acceleration.device, hardware.cause)
    return seating, None


def plan_for(hardware: Hardware, acceleration: Acceleration) -> Allocation:
    return plan_seats(
        hardware,
        engine=acceleration.engine,
        device=acceleration.device,
        workers=acceleration.workers,
        worker_memory=acceleration.worker_memory,
    )


def fastest_on_cpu(hardware: Hardware) -> Allocation:
    """The authority, on every core of this process."""
    return plan_seats(hardware, engine="numba", device="cpu", workers=1)


Held = TypeVar("Held")


class LoadedSeries(Generic[Held]):
    """What an evaluator holds for each series, from its first load until each load is dropped."""

    def __init__(self) -> None:
        self._held: dict[str, Held] = {}
        self._loads: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __getitem__(self, series: str) -> Held:
        return self._held[series]

    def names(self) -> list[str]:
        return list(self._held)

    def load(self, candles: Candles, prepare: Callable[[Candles], Held]) -> str:
        series = candles.key
        with self._lock:
            if series not in self._held:
                self._held[series] = prepare(candles)
            self._loads[series] += 1
        return series

    def drop(self, series: str, release: Callable[[str], None] | None = None) -> None:
        """`release` is called at the last drop, before the series can be loaded again."""
        with self._lock:
            if self._loads[series] <= 1:
                del self._held[series], self._loads[series]
                if release:
                    release(series)
            else:
                self._loads[series] -= 1

    def clear(self) -> None:
        with self._lock:
            self._held.clear()
            self._loads.clear()
