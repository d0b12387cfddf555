"""An evaluator that watches over another: it checks a GPU, and leaves it if it fails."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import DeviceError
from backtest.hardware.fallback import Fallback, fall_back, is_device_failure
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.device_check import compare, sample_population
from optimizer.evaluators.placement import Placement, describe_worker
from strategy.rules import Rules

if TYPE_CHECKING:
    from optimizer.evaluators.base import Evaluator, Job

T = TypeVar("T")

# The most individuals that are timed. More would not change either rate.
_TIMED_ON_GPU, _TIMED_ON_CPU = 16_384, 512
_CLEARLY_FASTER = 1.5


class Supervisor:
    """Scores where `seating` says. Whenever a GPU fails, its work is redone where `cpu` says."""

    def __init__(
        self,
        start: Callable[[Allocation], Evaluator],
        rules: Rules,
        seating: Allocation,
        *,
        cpu: Allocation,
        may_fall_back: bool,
        fallback: Fallback | None = None,
    ) -> None:
        self._start, self._rules, self._cpu = start, rules, cpu
        self._may_fall_back, self._fallback = may_fall_back, fallback
        self._seating, self._cap = seating, seating.note
        self._precision = "float64"
        self._series: dict[str, Candles] = {}
        self._loads: Counter[str] = Counter()
        self._lock = threading.RLock()
        try:
            self._current = start(seating)
        except Exception as error:
            if not (self._on_gpu and is_device_failure(error)):
                raise
            self._move_to_cpu(error)

    @property
    def engine(self) -> str:
        return self._current.engine

    @property
    def device(self) -> str:
        return self._current.device

    @property
    def workers(self) -> int:
        return self._current.workers

    @property
    def reports(self) -> Sequence[object]:
        return self._current.reports

    @property
    def placement(self) -> Placement:
        return Placement(
            engine=self.engine,
            device=self.device,
            workers=self.workers,
            precision=self._precision,
            worker_reports=tuple(map(describe_worker, self.reports)),
            worker_cap=self._cap,
            fallback=self._fallback,
        )

    def load(self, candles: Candles) -> str:
        with self._lock:
            series = self._attempt(lambda evaluator: evaluator.load(candles))
            self._series[series] = candles
            self._loads[series] += 1
        return series

    def drop(self, series: str) -> None:
        with self._lock:
            self._attempt(lambda evaluator: evaluator.drop(series))
            self._loads[series] -= 1
            if not self._loads[series]:
                del self._series[series], self._loads[series]

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        def work(evaluator: Evaluator) -> list[Floats]:
            precision = self._seating.seats[0].precision
            metrics = evaluator.score(jobs)
            if precision != "float64":  # it stays so, for these scores outlive a fallback
                self._precision = precision
            return metrics

        return self._attempt(work)

    def vet(self, job: Job, *, timed: bool = False) -> None:
        """Before a GPU is trusted with such jobs, see that it agrees with the CPU engine.

        With `timed`, also say if the CPU engine does a job of this size clearly faster.
        """

        def work(gpu: Evaluator) -> None:
            if not self._on_gpu:
                return
            probe = sample_population(self._rules.genes, self._rules.constraints)
            sample = job._replace(population=probe)
            (found,) = gpu.score([sample])
            with closing(self._start(self._cpu)) as cpu:
                cpu.load(self._series[job.series])
                (expected,) = cpu.score([sample])
                agreement = compare(found, expected, self._seating.seats[0].precision)
                if not agreement.passed:
                    raise DeviceError(f"Its figures cannot be trusted: {agreement.detail}.")
                if timed:  # the sample has paid for both start-ups
                    _race(gpu, cpu, job)

        self._attempt(work)

    def close(self) -> None:
        with self._lock:
            self._series.clear()
            self._loads.clear()
            self._current.close()

    @property
    def _on_gpu(self) -> bool:
        return self._seating.seats[0].device != "cpu"

    def _attempt(self, work: Callable[[Evaluator], T]) -> T:
        on_gpu, evaluator = self._on_gpu, self._current
        try:
            return work(evaluator)
        except Exception as error:
            with self._lock:
                if evaluator is self._current:  # or else another thread has left the GPU
                    if not (on_gpu and is_device_failure(error)):
                        raise
                    self._move_to_cpu(error)
                    with suppress(Exception):  # a failed device may fail again as it is freed
                        evaluator.close()
        return work(self._current)

    def _move_to_cpu(self, error: Exception) -> None:
        device = self._seating.seats[0].device
        self._fallback = fall_back(device, error, allowed=self._may_fall_back)
        cpu = self._start(self._cpu)
        for series in self._loads.elements():
            cpu.load(self._series[series])
        self._current, self._seating = cpu, self._cpu


def _race(gpu: Evaluator, cpu: Evaluator, job: Job) -> None:
    there, here = _rate(gpu, job, _TIMED_ON_GPU), _rate(cpu, job, _TIMED_ON_CPU)
    if here >= _CLEARLY_FASTER * there:
        notify(
            f"At a population of {len(job.population):,}, {cpu.engine} on the CPU was "
            f"{here / there:.1f} times as fast as {gpu.engine} on {gpu.device}, start-up aside. "
            f"To use it, give --engine {cpu.engine} --device cpu."
        )


def _rate(evaluator: Evaluator, job: Job, most: int) -> float:
    population = job.population[:most]
    began = perf_counter()
    evaluator.score([job._replace(population=population)])
    return len(population) / max(perf_counter() - began, 1e-9)
