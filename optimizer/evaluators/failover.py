"""The evaluator that a search is given. It works where a race ends, and leaves a GPU that fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import WorkerSpec
from backtest.hardware.fallback import fall_back, is_device_failure
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Evaluator, Job, Placement, closing_on_failure, describe_worker
from optimizer.evaluators.race import TOO_SHORT, Contender, Race, Workload
from strategy.rules import Rules

T = TypeVar("T")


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
            work = Workload.of(self, jobs, repeats * self.searches)
            contenders, self._contenders = () if self._fallback else self._contenders, []
            if work.is_small and not self._on_gpu:
                notify(TOO_SHORT)
                return
            self.has_compared = True
            race = Race(self._rules, work, contenders, self._open, self._move, self._may_fall_back)
            if self._on_gpu:
                # If the GPU fails, the attempt is repeated on the CPU, with nothing to compare.
                self._attempt(lambda gpu: race.from_gpu(gpu, self._cpu) if self._on_gpu else None)
            else:
                race.from_cpu(self._current)
            self._fallback = self._fallback or race.fallback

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

    def _open(self, allocation: Allocation, only: str | None = None) -> Evaluator:
        """Another evaluator, with every series loaded, or `only` one."""
        with closing_on_failure(self._start(allocation)) as evaluator:
            for series in [only] if only else self._series:
                evaluator.load(self._series[series])
        return evaluator

    def _move(self, evaluator: Evaluator, allocation: Allocation) -> None:
        left, self._current = self._current, evaluator
        self._allocation, self._cap = allocation, allocation.note
        left.close()

    def _move_to_cpu(self, error: Exception) -> None:
        device = self._allocation.specs[0].device
        self._fallback = fall_back(device, error, allowed=self._may_fall_back)
        self._contenders.clear()  # which would use the same card
        self._current, self._allocation = self._open(self._cpu), self._cpu
