"""The evaluator that a search is given: it verifies a GPU, and moves to the CPU if that fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from time import perf_counter
from typing import TypeVar

from backtest.costs import Costs
from backtest.engines.base import confirm_allocation
from backtest.hardware.allocation import Allocation, on_numba
from backtest.hardware.devices import DeviceError, Hardware, WorkerSpec
from backtest.hardware.fallback import fall_back, is_device_failure
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.base import (
    Evaluator,
    Job,
    LocalEvaluator,
    Placement,
    allocation_for,
    describe_worker,
)
from optimizer.evaluators.device_check import compare, sample_population
from optimizer.options import Acceleration
from strategy.rules import Rules

T = TypeVar("T")

# The most individuals that are timed. More would not change either rate.
_TIMED_ON_GPU, _TIMED_ON_CPU = 16_384, 512
_CLEARLY_FASTER = 1.5


class FailoverEvaluator(Evaluator):
    """Scores where `allocation` says. Whenever a GPU fails, its work is redone where `cpu` says."""

    _series: dict[str, Candles]

    def __init__(
        self,
        start: Callable[[Allocation], Evaluator],
        rules: Rules,
        allocation: Allocation,
        *,
        cpu: Allocation,
        may_fall_back: bool,
    ) -> None:
        super().__init__()
        self._start, self._rules, self._cpu = start, rules, cpu
        self._may_fall_back, self._fallback = may_fall_back, allocation.fallback
        self._allocation, self._cap = allocation, allocation.note
        self._precision = "float64"
        try:
            self._current = start(allocation)
        except Exception as error:
            if not (self._on_gpu and is_device_failure(error)):
                raise
            self._move_to_cpu(error)

    @property
    def reports(self) -> Sequence[WorkerSpec]:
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

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        def work(evaluator: Evaluator) -> list[Floats]:
            precision = self._allocation.specs[0].precision
            metrics = evaluator.score(jobs)
            if precision != "float64":  # it stays so, for these scores outlive a fallback
                self._precision = precision
            return metrics

        return self._attempt(work)

    def verify(self, job: Job, *, timed: bool = False) -> None:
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
                agreement = compare(found, expected, self._allocation.specs[0].precision)
                if not agreement.passed:
                    raise DeviceError(f"Its figures cannot be trusted: {agreement.detail}.")
                if timed:  # the sample has paid for both start-ups
                    _compare_speed(gpu, cpu, job)

        self._attempt(work)

    def close(self) -> None:
        with self._lock:
            super().close()
            self._current.close()

    def _prepare(self, candles: Candles) -> Candles:
        self._attempt(lambda evaluator: evaluator.load(candles))
        return candles

    def _release(self, series: str) -> None:
        self._attempt(lambda evaluator: evaluator.drop(series))

    @property
    def _on_gpu(self) -> bool:
        return self._allocation.specs[0].device != "cpu"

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
        device = self._allocation.specs[0].device
        self._fallback = fall_back(device, error, allowed=self._may_fall_back)
        cpu = self._start(self._cpu)
        for candles in self._series.values():
            cpu.load(candles)
        self._current, self._allocation = cpu, self._cpu


def start_on_machine(
    rules: Rules, costs: Costs, acceleration: Acceleration, hardware: Hardware
) -> FailoverEvaluator:
    """Threads in this process on a CPU; a pool on a GPU, or where workers are asked for."""
    wanted, cpu = allocation_for(hardware, acceleration), on_numba(hardware)
    allocation = confirm_allocation(wanted, cpu, rules, costs, fallback=acceleration.fallback)
    # With no number asked for, a cap is no surprise, and the summary explains it.
    if allocation.note and acceleration.workers:
        notify(allocation.note)

    def start(where: Allocation) -> Evaluator:
        if not where.pool:
            return LocalEvaluator(rules, costs, where.specs[0])
        from optimizer.evaluators.pool import PoolEvaluator

        return PoolEvaluator(rules, costs, where.specs, timeout=acceleration.worker_timeout)

    return FailoverEvaluator(start, rules, allocation, cpu=cpu, may_fall_back=acceleration.fallback)


def _compare_speed(gpu: Evaluator, cpu: Evaluator, job: Job) -> None:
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
