"""How long a command's backtests would take on an evaluator, judged from a part of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import NamedTuple

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import DeviceError
from ohlcv.candles import Candles
from ohlcv.panel import each_symbol
from optimizer.evaluators.base import Evaluator, Job
from optimizer.evaluators.device_check import compare, sample_population
from strategy.rules import Rules

# What trying an engine on a GPU costs: importing torch twice, starting CUDA, and compiling.
START_SECONDS = {"torch": 5.0, "triton": 10.0}
CLEARLY_FASTER = 1.5

# A cell is one individual on one bar.
_SLOW_CORE = 1e-8  # seconds a cell
_TIMED_CELLS, _FEWEST_TIMED = 1 << 28, 16


class Contender(NamedTuple):
    """A GPU engine that `auto` tries, if the work would otherwise outlast its start."""

    engine: str
    allocate: Callable[[], Allocation | None]  # called only then, since it imports torch


class Work(NamedTuple):
    """A generation's jobs, and how often such work is to be done."""

    jobs: Sequence[Job]
    series: Mapping[str, Candles]
    repeats: int

    def cells(self, job: Job) -> int:
        return len(job.population) * job.cells(len(each_symbol(self.series[job.series])))

    @property
    def total(self) -> int:
        return self.repeats * sum(map(self.cells, self.jobs))

    @property
    def is_small(self) -> bool:
        """Whether one slow core would do it before a GPU could start. That needs no timing."""
        return self.total * _SLOW_CORE < START_SECONDS["torch"]


class Race:
    """Evaluators must have the first job's series loaded."""

    def __init__(self, rules: Rules, work: Work, cpu: Evaluator) -> None:
        self._work, self._job = work, work.jobs[0]
        population = sample_population(rules.genes, rules.constraints)
        self._sample = self._job._replace(population=population)
        (self._expected,) = cpu.score([self._sample])

    def verify(self, gpu: Evaluator) -> None:
        """Raise unless it agrees with the CPU. This also pays for its start-up."""
        (found,) = gpu.score([self._sample])
        agreement = compare(found, self._expected, gpu.reports[0].precision)
        if not agreement.passed:
            raise DeviceError(f"Its figures cannot be trusted: {agreement.detail}.")

    def seconds(self, evaluator: Evaluator) -> float:
        """For all the work, start-up aside."""
        job = self._job
        if evaluator.engine == "triton":  # a part would take as long; and it keeps its tables
            evaluator.score([job])
        else:
            most = _TIMED_CELLS * len(job.population) // self._work.cells(job)
            job = job._replace(population=job.population[: max(most, _FEWEST_TIMED)])
        began = perf_counter()
        evaluator.score([job])
        return max(perf_counter() - began, 1e-9) * self._work.total / self._work.cells(job)
