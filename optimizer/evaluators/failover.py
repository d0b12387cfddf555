"""The evaluator that a search is given. It verifies a GPU, and leaves one that fails or is slow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import WorkerSpec, first_line
from backtest.hardware.fallback import fall_back, is_device_failure
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators import race
from optimizer.evaluators.base import Evaluator, Job, Placement, describe_worker
from optimizer.evaluators.race import Contender, Race, Work
from strategy.rules import Rules

T = TypeVar("T")

_TOO_SHORT = "This job stays on the CPU, which does it before a GPU could start."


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
        contenders: Sequence[Contender] = (),
    ) -> None:
        """`choose` may move the work to one of the `contenders`, which it tries in order."""
        super().__init__()
        self.has_compared = False
        self.searches = 1  # that the command will run, each about as long as its first
        self._contenders = list(contenders)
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

    def choose(self, jobs: Sequence[Job], repeats: int = 1) -> None:
        """Settle where such jobs are done, `repeats` times for each search. It acts only once.

        A GPU is first compared with the CPU engine.
        """
        with self._lock:
            if self.has_compared or not (self._on_gpu or self._contenders):
                return
            work = Work(jobs, self._series, repeats * self.searches)
            if work.is_small and not self._on_gpu:
                self._contenders.clear()
                notify(_TOO_SHORT)
                return
            self.has_compared = True
            if self._on_gpu:
                self._attempt(lambda gpu: self._compare_named(gpu, work))
            else:
                self._race_from_cpu(work)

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
        return self._allocation.on_gpu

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

    def _compare_named(self, gpu: Evaluator, work: Work) -> None:
        """A GPU that the user asked for is never left for being slow."""
        if not self._on_gpu:
            return
        with closing(self._start(self._cpu)) as cpu:
            cpu.load(self._series[work.jobs[0].series])
            course = Race(self._rules, work, cpu)
            course.verify(gpu)
            if work.repeats == 1 and work.is_small:
                return
            on_cpu = course.seconds(cpu)
        on_gpu, _ = self._try_contenders(course, course.seconds(gpu))
        if on_gpu >= race.CLEARLY_FASTER * on_cpu:
            notify(
                f"{_outran(work, on_gpu / on_cpu, self)}. To use it, give --engine numba "
                "--device cpu."
            )

    def _race_from_cpu(self, work: Work) -> None:
        course = Race(self._rules, work, self._current)
        on_cpu = course.seconds(self._current)
        if on_cpu < race.START_SECONDS["torch"]:
            notify(_TOO_SHORT)
            return
        _, beaten = self._try_contenders(course, on_cpu)
        if beaten and not self._on_gpu:
            on_gpu, gpu = beaten
            notify(f"{_outran(work, on_gpu / on_cpu, gpu)}, so the work stays on the CPU.")

    def _try_contenders(
        self, course: Race, seconds: float
    ) -> tuple[float, tuple[float, WorkerSpec] | None]:
        """The seconds of the work where it ends up, and the fastest contender that lost."""
        beaten = []
        while self._contenders and not self._fallback:
            engine, allocate = self._contenders.pop(0)
            if seconds < race.START_SECONDS[engine] or not (allocation := allocate()):
                continue
            if not allocation.on_gpu:  # and a notice has said why, if it is a loss
                self._fallback = allocation.fallback
                break
            if timed := self._time(allocation, course):
                evaluator, needs = timed
                # A GPU is preferred, unless the CPU is clearly faster.
                if needs < seconds * (1 if self._on_gpu else race.CLEARLY_FASTER):
                    evaluator, self._current = self._current, evaluator
                    self._allocation, self._cap, seconds = allocation, allocation.note, needs
                else:
                    beaten.append((needs, allocation.specs[0]))
                evaluator.close()
        return seconds, min(beaten, key=lambda each: each[0], default=None)

    def _time(self, allocation: Allocation, course: Race) -> tuple[Evaluator, float] | None:
        """A contender that is ready for work, and its seconds. None if it has failed."""
        evaluator, spec = None, allocation.specs[0]
        try:
            evaluator = self._start(allocation)
            for candles in self._series.values():
                evaluator.load(candles)
            course.verify(evaluator)
            return evaluator, course.seconds(evaluator)
        except BaseException as error:
            if evaluator:
                with suppress(Exception):
                    evaluator.close()
            if not (isinstance(error, Exception) and is_device_failure(error)):
                raise
            if spec.engine == "triton":  # an extra, which may lack no more than a C compiler
                notify(f"The triton engine may be faster, but it failed: {first_line(error)}")
            else:
                self._fallback = fall_back(spec.device, error, allowed=self._may_fall_back)
            return None

    def _move_to_cpu(self, error: Exception) -> None:
        device = self._allocation.specs[0].device
        self._fallback = fall_back(device, error, allowed=self._may_fall_back)
        self._contenders.clear()  # which would use the same card
        cpu = self._start(self._cpu)
        for candles in self._series.values():
            cpu.load(candles)
        self._current, self._allocation = cpu, self._cpu


def _outran(work: Work, ratio: float, gpu: Evaluator | WorkerSpec) -> str:
    return (
        f"At a population of {len(work.jobs[0].population):,}, numba on the CPU was {ratio:.1f} "
        f"times as fast as {gpu.engine} on {gpu.device}"
    )
