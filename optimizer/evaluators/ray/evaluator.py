"""One search on a cluster: each population goes out in slices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import cycle, takewhile
from typing import NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.engines.base import suited_engine
from backtest.hardware.allocation import Allocation
from backtest.metrics import METRICS
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Evaluator, Job, LoadedSeries
from optimizer.evaluators.failover import Supervisor
from optimizer.evaluators.pool.batches import Batches, line_up, sharing_genes
from optimizer.evaluators.pool.process import Pace
from optimizer.evaluators.pool.protocol import Payload
from optimizer.evaluators.ray.connection import connect
from optimizer.evaluators.ray.serialization import Stored, store
from optimizer.evaluators.ray.tasks import Call, Tasks, plan_cluster
from optimizer.options import Acceleration
from strategy.rules import Rules


class _Series(NamedTuple):
    bars: int
    parcel: Stored


def _store_series(candles: Candles) -> _Series:
    return _Series(len(candles), store(Payload.pack(candles)))


@contextmanager
def open_on_cluster(
    rules: Rules, costs: Costs, acceleration: Acceleration, address: str
) -> Iterator[Supervisor]:
    """The cluster's cores check its GPUs, and take over if those fail."""

    def start(seating: Allocation) -> Evaluator:
        return ClusterEvaluator(rules, costs, seating, acceleration)

    # No node reports its engine back, so this is settled here.
    acceleration = replace(acceleration, engine=suited_engine(rules, acceleration.engine))
    with connect(address):
        seating = plan_cluster(acceleration)
        if seating.note:
            notify(seating.note)
        cpu = plan_cluster(replace(acceleration, engine="numba", device="cpu"))
        supervisor = Supervisor(start, rules, seating, cpu=cpu, may_fall_back=acceleration.fallback)
        with closing(supervisor):
            yield supervisor


class ClusterEvaluator:
    def __init__(
        self, rules: Rules, costs: Costs, seating: Allocation, acceleration: Acceleration
    ) -> None:
        self.reports = seating.seats  # a node that cannot give such a seat raises
        self.engine, self.device = self.reports[0].engine, self.reports[0].device
        self.workers = len(self.reports)
        self._tasks = Tasks(seating, acceleration)
        self._setup = store((rules, costs, self._tasks.on_node))
        self._genes = sharing_genes(rules)
        self._pace, self._warm = Pace(), False
        self._series: LoadedSeries[_Series] = LoadedSeries()

    def load(self, candles: Candles) -> str:
        return self._series.load(candles, _store_series)

    def drop(self, series: str) -> None:
        self._series.drop(series)

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        for job in jobs:
            job.check_window(self._series[job.series].bars)
        sizes = [len(job.population) for job in jobs]
        results = [np.empty((size, len(METRICS))) for size in sizes]
        if not any(sizes):
            return results
        lines = [line_up(job.population, self._genes) for job in jobs]
        bars = [job.window.last + 1 for job in jobs]
        cells = int(np.dot(sizes, bars))
        whole = self.engine == "triton"
        batches = Batches(sizes, bars, self.workers, self._pace.expect(cells), whole=whole)
        slices = [
            [(job, lines[job][places]) for job, places in pieces or ()]
            for pieces in takewhile(bool, map(batches.take, cycle(range(self.workers))))
        ]
        seconds = 0.0
        with closing(self._tasks.run(self._call(jobs, each) for each in slices)) as answers:
            for chosen, (metrics, taken) in zip(slices, answers, strict=True):
                seconds += taken
                for (place, rows), found in zip(chosen, metrics, strict=True):
                    results[place][rows] = found
        if self._warm:  # the first call compiles
            self._pace.record(cells, seconds)
        self._warm = True
        return results

    def close(self) -> None:
        self._series.clear()

    def _call(self, jobs: Sequence[Job], chosen: list[tuple[int, Integers]]) -> Call:
        batch = [jobs[job]._replace(population=jobs[job].population[rows]) for job, rows in chosen]
        parcels = {job.series: self._series[job.series].parcel for job in batch}
        names = {series: parcel.name for series, parcel in parcels.items()}
        arguments = self._setup.name, batch, names, self._series.names()
        return Call("score", arguments, (self._setup, *parcels.values()))
