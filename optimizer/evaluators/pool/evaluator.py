"""The pool as a search sees it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import share_features
from backtest.hardware.devices import WorkerSpec
from backtest.metrics import METRICS
from ohlcv.candles import Candles, Floats
from optimizer.evaluators.base import LoadedSeries
from optimizer.evaluators.pool.batches import Batches, line_up, sharing_genes
from optimizer.evaluators.pool.process import TICK, Pace
from optimizer.evaluators.pool.protocol import Part, Payload, WorkerError, WorkerReport, request
from optimizer.evaluators.pool.slot import CLOSED, Member
from strategy.rules import Rules

if TYPE_CHECKING:
    from optimizer.evaluators.base import Job


class Series(NamedTuple):
    bars: int
    loadings: list[bytes]  # for each seat, the request that loads it; a replacement needs it again


class PoolEvaluator:
    """Scores in one spawned process for each seat. They start at the first `load`.

    `timeout` is the seconds that one batch may take. By default it follows the size of the batch
    and the measured pace. Starting, loading and compiling may overrun it while the worker is busy.
    """

    def __init__(
        self,
        rules: Rules,
        costs: Costs,
        seats: Sequence[WorkerSpec],
        *,
        timeout: float | None = None,
    ) -> None:
        if not seats:
            raise ValueError("A pool needs at least one seat.")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout is {timeout}, but must be more than 0 seconds.")
        self._rules = rules
        self._genes = sharing_genes(rules)
        self._pace = Pace()
        self._members = [
            Member(seat, request("open", rules, costs, seat), self._pace, timeout) for seat in seats
        ]
        self._series: LoadedSeries[Series] = LoadedSeries()

    @property
    def reports(self) -> tuple[WorkerReport, ...]:
        """One for each seat, once a series is loaded."""
        return tuple(member.report for member in self._members if member.report)

    @property
    def engine(self) -> str:
        return (self._members[0].report or self._members[0].seat).engine

    @property
    def device(self) -> str:
        return (self._members[0].report or self._members[0].seat).device

    @property
    def workers(self) -> int:
        return len(self._members)

    def load(self, candles: Candles) -> str:
        return self._series.load(candles, self._send)

    def drop(self, series: str) -> None:
        self._series.drop(series, self._recall)

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        needed = {job.series: self._find(job) for job in jobs}
        sizes = [len(job.population) for job in jobs]
        results = [np.empty((size, len(METRICS))) for size in sizes]
        if not any(sizes):
            return results
        lines = [line_up(job.population, self._genes) for job in jobs]
        bars = [job.window.last + 1 for job in jobs]
        seconds = self._pace.expect(int(np.dot(sizes, bars)))
        batches = Batches(sizes, bars, self.workers, seconds, whole=self.engine == "triton")

        def work(place: int, member: Member) -> None:
            loadings = {name: (s.loadings[place], s.bars) for name, s in needed.items()}
            while pieces := batches.take(place):
                chosen = [(job, lines[job][places]) for job, places in pieces]
                batch = [
                    Part(jobs[job].series, jobs[job].window, jobs[job].population[rows])
                    for job, rows in chosen
                ]
                for (job, rows), metrics in zip(chosen, member.score(batch, loadings), strict=True):
                    results[job][rows] = metrics

        try:
            self._await([m.submit(work, place, m) for place, m in enumerate(self._members)])
        finally:
            batches.abandon()
        return results

    def close(self) -> None:
        for member in self._members:  # all first, in case a second Ctrl-C cuts the rest short
            member.dismiss()
        for member in self._members:
            member.close()
        self._series.clear()

    def _find(self, job: Job) -> Series:
        if any(member.closed for member in self._members):
            raise WorkerError(CLOSED)
        series = self._series[job.series]
        job.check_window(series.bars)
        return series

    def _send(self, candles: Candles) -> Series:
        starting = [member.submit(member.start) for member in self._members]
        loadings = self._pack(candles)
        self._await(starting)
        series, pairs = candles.key, zip(self._members, loadings, strict=True)
        try:
            self._await([m.submit(m.load, series, loading, len(candles)) for m, loading in pairs])
        except BaseException:
            self._recall(series)
            raise
        return Series(len(candles), loadings)

    def _pack(self, candles: Candles) -> list[bytes]:
        """Features are built once for seats of a kind, so as to fit the smallest of them."""
        parcel = Payload.pack(candles)
        seats = [member.seat for member in self._members]
        packed: dict[tuple[str, ...], bytes] = {}
        for seat in sorted(seats, key=lambda seat: seat.memory):
            if _kind(seat) not in packed:
                shared = share_features(self._rules, candles, seat)
                packed[_kind(seat)] = request("load", parcel, shared)
        return [packed[_kind(seat)] for seat in seats]

    def _recall(self, series: str) -> None:
        """This does not wait, because after Ctrl-C the workers may be in a long batch."""
        for member in self._members:
            with suppress(WorkerError):  # closed
                member.submit(member.drop, series)

    def _await(self, tasks: list[Future[None]]) -> None:
        """Watch over the workers until every task is done, or one has failed."""
        pending = set(tasks)
        while pending:
            done, pending = wait(pending, TICK, FIRST_EXCEPTION)
            for task in done:
                task.result()
            for member in self._members:
                member.watch()


def _kind(seat: WorkerSpec) -> tuple[str, ...]:
    return seat.engine, seat.device, seat.precision
