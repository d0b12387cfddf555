"""The pool as a search sees it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from typing import NamedTuple

from backtest.costs import Costs
from backtest.engines.base import share_features
from backtest.hardware.devices import WorkerSpec
from ohlcv.candles import Candles, Floats
from optimizer.evaluators.base import Evaluator, Job
from optimizer.evaluators.pool.batches import Work, sharing_genes
from optimizer.evaluators.pool.process import TICK, Throughput
from optimizer.evaluators.pool.protocol import Payload, WorkerError, request
from optimizer.evaluators.pool.slot import CLOSED, Slot
from strategy.rules import Rules


class Series(NamedTuple):
    bars: int
    load_requests: list[bytes]  # one for each slot; a replacement worker needs it again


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
        if not specs:
            raise ValueError("A pool needs at least one worker.")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout is {timeout}, but must be more than 0 seconds.")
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
        needed = {job.series: self._find(job) for job in jobs}
        work = Work(jobs, self._genes, self.reports, self._throughput)

        def run(place: int, slot: Slot) -> None:
            requests = {name: (s.load_requests[place], s.bars) for name, s in needed.items()}
            while batch := work.batches.take(place):
                work.record(batch, slot.score(work.jobs_of(batch), requests))

        try:
            self._await([slot.submit(run, place, slot) for place, slot in enumerate(self._slots)])
        finally:
            work.batches.abandon()
        return work.results

    def close(self) -> None:
        for slot in self._slots:  # all first, in case a second Ctrl-C cuts the rest short
            slot.kill()
        for slot in self._slots:
            slot.close()
        super().close()

    def _find(self, job: Job) -> Series:
        if any(slot.closed for slot in self._slots):
            raise WorkerError(CLOSED)
        series = self._series[job.series]
        job.check_window(series.bars)
        return series

    def _prepare(self, candles: Candles) -> Series:
        starting = [slot.submit(slot.start) for slot in self._slots]
        requests = self._pack(candles)
        self._await(starting)
        series, pairs = candles.key, zip(self._slots, requests, strict=True)
        try:
            self._await(
                [slot.submit(slot.load, series, each, len(candles)) for slot, each in pairs]
            )
        except BaseException:
            self._release(series)
            raise
        return Series(len(candles), requests)

    def _pack(self, candles: Candles) -> list[bytes]:
        """Features are built once for workers of a kind, so as to fit the smallest of them."""
        payload = Payload.pack(candles)
        specs = [slot.spec for slot in self._slots]
        packed: dict[tuple[str, ...], bytes] = {}
        for spec in sorted(specs, key=lambda spec: spec.memory):
            if _kind(spec) not in packed:
                shared = share_features(self._rules, candles, spec)
                packed[_kind(spec)] = request("load", payload, shared)
        return [packed[_kind(spec)] for spec in specs]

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


def _kind(spec: WorkerSpec) -> tuple[str, ...]:
    return spec.engine, spec.device, spec.precision
