"""Which individuals go to which worker.

Individuals are sorted so that those who share tables are neighbours. Each worker gets one range of
that order, and so needs much the same tables in every generation. A range is cut into ever smaller
batches, and a worker that has finished its own steals the last of another's.
"""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backtest.metrics import METRICS
from features.graph.node import WINDOWS, walk
from ohlcv.candles import Floats, Integers
from optimizer.evaluators.base import Evaluator, Job
from optimizer.evaluators.pool.process import Throughput
from strategy.rules import Rules

SHORTEST = 0.025  # seconds; a shorter batch would gain less than its round trip costs
MOST_HALVINGS = 4


class Piece(NamedTuple):
    """A job's individuals in one range of their sorted order."""

    job: int
    span: slice


def sharing_genes(rules: Rules) -> list[int]:
    """The columns that windows depend on, with the one that decides the most tables last."""
    uses = Counter(name for node in walk(rules.roots) if node.op in WINDOWS for name in node.genes)
    ranked = sorted((uses[g.name], g.size, column) for column, g in enumerate(rules.genes))
    return [column for count, _, column in ranked if count]


def sharing_order(population: Floats, genes: Sequence[int]) -> Integers:
    if not genes:
        return np.arange(len(population))
    return np.lexsort([population[:, column] for column in genes])


class Batches:
    """The work of one call, for several threads to take from."""

    def __init__(
        self,
        sizes: Sequence[int],
        bars: Sequence[int],
        workers: int,
        seconds: float,
        *,
        whole: bool = False,
    ) -> None:
        """Each job has `sizes` individuals on `bars` bars. One worker would need `seconds`.

        `whole` gives each worker one batch, for a GPU, on which half of one takes nearly as long.
        """
        halvings = int(np.log2(np.clip(seconds / workers / SHORTEST, 1, 2**MOST_HALVINGS)))
        ends = [0, 1] if whole else [*(1 - 0.5 ** np.arange(halvings + 1)), 1]
        cells = np.repeat(np.asarray(bars, dtype=np.float64), sizes)
        middles = (np.cumsum(cells) - cells / 2) / max(cells.sum(), 1) * workers
        starts = np.cumsum([0, *sizes])
        self.ranges: list[Piece] = []  # each is of one job, and of one worker
        self._queues: list[deque[list[Piece]]] = []
        for worker in range(workers):
            cuts = np.searchsorted(middles, np.add(ends, worker)).tolist()
            self.ranges += _pieces(starts, cuts[0], cuts[-1]) if cuts[0] < cuts[-1] else []
            self._queues.append(deque(_pieces(starts, a, b) for a, b in pairwise(cuts) if a < b))
        self._lock = threading.Lock()

    def take(self, worker: int) -> list[Piece] | None:
        with self._lock:
            if own := self._queues[worker]:
                return own.popleft()
            longest = max(self._queues, key=len)
            return longest.pop() if longest else None

    def abandon(self) -> None:
        with self._lock:
            for queue in self._queues:
                queue.clear()


class Work:
    """One call of `score`: its jobs, cut into batches, and their results as they come in."""

    def __init__(
        self,
        jobs: Sequence[Job],
        genes: Sequence[int],
        evaluator: Evaluator,
        throughput: Throughput,
        *,
        pinned: bool = False,
    ) -> None:
        """`pinned` says that each worker takes its own batches, and keeps its tables for more."""
        specs, sizes = evaluator.reports, [len(job.population) for job in jobs]
        self._jobs, self._cells = jobs, list(map(evaluator.cells, jobs))
        self.cells = int(np.dot(sizes, self._cells))
        self.results = [np.empty((size, len(METRICS))) for size in sizes]
        self.batches = Batches(
            sizes,
            self._cells,
            len(specs),
            throughput.expect(self.cells),
            whole=specs[0].device != "cpu" or specs[0].engine == "triton",
        )
        genes = genes if len(specs) > 1 else ()  # an engine orders its own batch
        self._orders = [sharing_order(job.population, genes) for job in jobs]
        # The leading gene's tables are then at hand for any batch of a range. So the next gene
        # decides the batches, and each of its tables is read by one batch and not by all.
        for job, span in self.batches.ranges if pinned and genes[:-1] else ():
            rows = self._orders[job][span]
            self._orders[job][span] = rows[sharing_order(jobs[job].population[rows], genes[:-1])]

    def cells_of(self, batch: list[Piece]) -> int:
        return sum(self._cells[job] * (span.stop - span.start) for job, span in batch)

    def jobs_of(self, batch: list[Piece]) -> list[Job]:
        chosen = ((self._jobs[job], self._orders[job][span]) for job, span in batch)
        return [job._replace(population=job.population[rows]) for job, rows in chosen]

    def record(self, batch: list[Piece], metrics: list[Floats]) -> None:
        for (job, span), found in zip(batch, metrics, strict=True):
            self.results[job][self._orders[job][span]] = found


def _pieces(starts: Integers, begin: int, end: int) -> list[Piece]:
    """A range of the individuals of all jobs, job by job."""
    first, last = np.searchsorted(starts, [begin, end - 1], side="right") - 1
    pieces = []
    for job in range(first, last + 1):
        start, stop = int(starts[job]), int(starts[job + 1])
        if start < stop:
            pieces.append(Piece(job, slice(max(begin, start) - start, min(end, stop) - start)))
    return pieces
