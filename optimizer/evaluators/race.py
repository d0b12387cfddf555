"""Where a command's backtests would be done soonest, judged from a part of them.

No GPU is timed, or given work, before its figures are found to agree with the CPU's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import DeviceError, WorkerSpec, first_line
from backtest.hardware.fallback import Fallback, fall_back, is_device_failure
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Evaluator, Job, closing_on_failure
from optimizer.evaluators.device_check import compare, sample_population
from strategy.rules import Rules

# What trying an engine on a GPU costs: importing torch twice, starting CUDA, and compiling.
START_SECONDS = {"torch": 5.0, "triton": 10.0}
CLEARLY_FASTER = 1.5
TOO_SHORT = "This job stays on the CPU, which does it before a GPU could start."

_SLOW_CORE = 1e-8  # seconds a cell
_TIMED_CELLS, _FEWEST_TIMED = 1 << 28, 16


class Contender(NamedTuple):
    """A GPU engine that `auto` tries, if the work would otherwise outlast its start."""

    engine: str
    allocate: Callable[[], Allocation | None]  # called only then, since it imports torch


class Workload(NamedTuple):
    """All that a command will score. Its first job stands for the rest."""

    job: Job
    cells: int  # of each individual of that job
    total: int  # cells
    repeats: int  # of a generation's jobs

    @classmethod
    def of(cls, evaluator: Evaluator, jobs: Sequence[Job], repeats: int) -> Workload:
        once = sum(len(job.population) * evaluator.cells(job) for job in jobs)
        return cls(jobs[0], evaluator.cells(jobs[0]), repeats * once, repeats)

    @property
    def is_small(self) -> bool:
        """Whether one slow core would do it before a GPU could start. That needs no timing."""
        return self.total * _SLOW_CORE < START_SECONDS["torch"]


class _Timed(NamedTuple):
    seconds: float
    spec: WorkerSpec


@dataclass
class Race:
    """It is run once: `from_cpu` or `from_gpu`, as the work now stands."""

    rules: Rules
    work: Workload
    contenders: Sequence[Contender]  # in the order of trying
    start: Callable[[Allocation, str | None], Evaluator]  # with that series loaded, or with all
    move: Callable[[Evaluator, Allocation], None]  # gives the work to a faster evaluator
    may_fall_back: bool
    fallback: Fallback | None = field(default=None, init=False)  # if a GPU had to be given up

    def from_cpu(self, cpu: Evaluator) -> None:
        self._score_sample(cpu)
        on_cpu = self.seconds(cpu)
        if on_cpu < START_SECONDS["torch"]:
            notify(TOO_SHORT)
            return
        winner, beaten = self._try_contenders(_Timed(on_cpu, cpu.reports[0]))
        if beaten and winner.spec.device == "cpu":
            fastest = min(beaten, key=lambda each: each.seconds)
            notify(f"{self._outran(on_cpu, fastest)}, so the work stays on the CPU.")

    def from_gpu(self, gpu: Evaluator, cpu_allocation: Allocation) -> None:
        """A GPU that the user asked for is never left for being slow."""
        with closing(self.start(cpu_allocation, self.work.job.series)) as cpu:
            self._score_sample(cpu)
            self._verify(gpu)
            if self.work.repeats == 1 and self.work.is_small:
                return
            on_cpu = self.seconds(cpu)
        winner, _ = self._try_contenders(_Timed(self.seconds(gpu), gpu.reports[0]))
        if winner.seconds >= CLEARLY_FASTER * on_cpu:
            notify(f"{self._outran(on_cpu, winner)}. To use it, give --engine numba --device cpu.")

    def seconds(self, evaluator: Evaluator) -> float:
        """For all the work, start-up aside."""
        job, cells, total, _ = self.work
        if evaluator.engine == "triton":  # a part would take as long; and it keeps its tables
            evaluator.score([job])
        else:
            most = max(_TIMED_CELLS // cells, _FEWEST_TIMED)
            job = job._replace(population=job.population[:most])
        began = perf_counter()
        evaluator.score([job])
        return max(perf_counter() - began, 1e-9) * total / (cells * len(job.population))

    def _score_sample(self, cpu: Evaluator) -> None:
        population = sample_population(self.rules.genes, self.rules.constraints)
        self._sample = self.work.job._replace(population=population)
        (self._expected,) = cpu.score([self._sample])

    def _verify(self, gpu: Evaluator) -> None:
        """Raise unless it agrees with the CPU. This also pays for its start-up."""
        (found,) = gpu.score([self._sample])
        agreement = compare(found, self._expected, gpu.reports[0].precision)
        if not agreement.passed:
            raise DeviceError(f"Its figures cannot be trusted: {agreement.detail}.")

    def _try_contenders(self, leader: _Timed) -> tuple[_Timed, list[_Timed]]:
        """Where the work ends up, and the contenders that lost."""
        beaten = []
        for engine, allocate in self.contenders:
            if self.fallback:
                break
            if leader.seconds < START_SECONDS[engine] or not (allocation := allocate()):
                continue
            if not allocation.on_gpu:  # and a notice has said why, if it is a loss
                self.fallback = allocation.fallback
                break
            if tried := self._try(allocation):
                evaluator, timed = tried
                # A GPU is preferred, unless the CPU is clearly faster.
                margin = CLEARLY_FASTER if leader.spec.device == "cpu" else 1
                if timed.seconds < margin * leader.seconds:
                    self.move(evaluator, allocation)
                    leader = timed
                else:
                    beaten.append(timed)
                    evaluator.close()
        return leader, beaten

    def _try(self, allocation: Allocation) -> tuple[Evaluator, _Timed] | None:
        """A contender that is ready for work, and its time. None if it has failed."""
        spec = allocation.specs[0]
        try:
            with closing_on_failure(self.start(allocation, None)) as evaluator:
                self._verify(evaluator)
                return evaluator, _Timed(self.seconds(evaluator), spec)
        except Exception as error:
            if not is_device_failure(error):
                raise
            if spec.engine == "triton":  # an extra, which may lack no more than a C compiler
                notify(f"The triton engine may be faster, but it failed: {first_line(error)}")
            else:
                self.fallback = fall_back(spec.device, error, allowed=self.may_fall_back)
            return None

    def _outran(self, on_cpu: float, gpu: _Timed) -> str:
        return (
            f"At a population of {len(self.work.job.population):,}, numba on the CPU was "
            f"{gpu.seconds / on_cpu:.1f} times as fast as {gpu.spec.engine} on {gpu.spec.device}"
        )
