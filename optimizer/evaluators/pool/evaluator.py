"""The pool as a search sees it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress

from backtest.costs import Costs
from backtest.engines.base import share_features
from backtest.hardware.devices import WorkerSpec
from ohlcv.candles import Candles, Floats
from optimizer.evaluators.base import Evaluator, Job
from optimizer.evaluators.pool.batches import Work, sharing_genes
from optimizer.evaluators.pool.process import TICK, Throughput
from optimizer.evaluators.pool.protocol import Payload, WorkerError, request
from optimizer.evaluators.pool.slot import Series, Slot
from strategy.rules import Rules


class PoolEvaluator(Evaluator):
    """Scores in one spawned process for each slot. They start at the first `load`.

    `timeout` is the seconds that one batch may take. By default it follows the size of the batch
    and the measured throughput. A busy worker may overrun it to start, load and compile.
    """

    _series: dict[str, Series]

    def __init__(
        self,
        rules: Rules,
        costs: Costs,
        specs: Sequence[WorkerSpec],
        *,
        timeout: float | None = None,
    ) -> None:
        super().__init__()
        self._rules = rules
        self._genes = sharing_genes(rules)
        self._throughput = Throughput()
        self._slots = [
            Slot(spec, request("open", rules, costs, spec), self._throughput, timeout)
            for spec in specs
        ]

    @property
    def reports(self) -> Sequence[WorkerSpec]:
        return [slot.report or slot.spec for slot in self._slots]

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        needed = {job.series: self._series[job.series] for job in jobs}
        work = Work(jobs, self._genes, self, self._throughput, pinned=self.engine == "numba")

        def run(index: int, slot: Slot) -> None:
            while batch := work.batches.take(index):
                work.record(batch, slot.score(work.jobs_of(batch), work.cells_of(batch), needed))

        try:
            self._await([slot.submit(run, index, slot) for index, slot in enumerate(self._slots)])
        finally:
            work.batches.abandon()
        return work.results

    def close(self) -> None:
        for slot in self._slots:  # all first, in case a second Ctrl-C cuts the rest short
            slot.kill()
        for slot in self._slots:
            slot.close()
        super().close()

    def _prepare(self, candles: Candles) -> Series:
        starting = [slot.submit(slot.load) for slot in self._slots]
        # The features are built once, so as to fit the smallest worker.
        smallest = min((slot.spec for slot in self._slots), key=lambda spec: spec.memory)
        shared = share_features(self._rules, candles, smallest)
        loading = request("load", Payload.pack(candles), shared)
        series = Series(candles.key, len(candles) * self._symbols[candles.key], loading)
        self._await(starting)
        try:
            self._await([slot.submit(slot.load, series) for slot in self._slots])
        except BaseException:
            self._release(series.key)
            raise
        return series

    def _release(self, series: str) -> None:
        """This does not wait, because after Ctrl-C the workers may be in a long batch."""
        for slot in self._slots:
            with suppress(WorkerError):  # closed
                slot.submit(slot.drop, series)

    def _await(self, tasks: list[Future[None]]) -> None:
        """Watch over the workers until every task is done, or one has failed."""
        pending = set(tasks)
        while pending:
            done, pending = wait(pending, TICK, FIRST_EXCEPTION)
            for task in done:
                task.result()
            for slot in self._slots:
                slot.watch()
