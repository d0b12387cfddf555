"""Work on a cluster: one search in slices of each population, or many searches, each whole."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

from backtest.costs import Costs
from backtest.engines.base import confirm_allocation
from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import WorkerSpec
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from optimizer.evaluators.base import Evaluator, Job
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.evaluators.pool.batches import Work, sharing_genes
from optimizer.evaluators.pool.process import Throughput
from optimizer.evaluators.pool.protocol import Payload
from optimizer.evaluators.race import Contender
from optimizer.evaluators.ray.connection import connect
from optimizer.evaluators.ray.serialization import Stored, store
from optimizer.evaluators.ray.tasks import Call, Tasks, allocate_cluster
from optimizer.options import Acceleration
from strategy.rules import Rules


@contextmanager
def open_cluster_evaluator(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> Iterator[FailoverEvaluator]:
    """The cluster's cores verify its GPUs, and take over if those fail."""
    start, allowed = partial(ClusterEvaluator, rules, costs, acceleration), acceleration.fallback
    with _allocated(rules, costs, acceleration) as (allocation, cpu):
        races = acceleration.takes_the_fastest and allocation.on_gpu
        first, others = (
            (cpu, [Contender("torch", lambda: allocation)]) if races else (allocation, [])
        )
        evaluator = FailoverEvaluator(
            start, rules, first, cpu=cpu, may_fall_back=allowed, contenders=others
        )
        with closing(evaluator):
            yield evaluator


@contextmanager
def open_cluster_mapper(
    function: Callable[..., Any],
    rules: Rules,
    costs: Costs,
    symbols: Mapping[str, Candles],
    acceleration: Acceleration,
) -> Iterator[Callable[[Iterable[Any]], Generator[Any, None, None]]]:
    """Maps items to `function(symbols, evaluator, item)` on the nodes, in order.

    The function and the bars are stored once, for all items. Closing the generator stops the work.
    """
    with _allocated(rules, costs, acceleration) as (allocation, _):
        tasks = Tasks(allocation, acceleration)
        payloads = {name: Payload.pack(candles) for name, candles in symbols.items()}
        setup = store((function, rules, costs, payloads, tasks.on_node))
        yield lambda items: tasks.run(Call("apply", (setup.name, each), (setup,)) for each in items)


@contextmanager
def _allocated(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> Iterator[tuple[Allocation, Allocation]]:
    """Connects, and gives where the work starts and where it would fall back to."""
    with connect(str(acceleration.cluster)):
        wanted = allocate_cluster(acceleration)
        cpu = allocate_cluster(replace(acceleration, engine="numba", device="cpu"))
        allocation = confirm_allocation(wanted, cpu, rules, costs, fallback=acceleration.fallback)
        if allocation.note:
            notify(allocation.note)
        yield allocation, cpu


class ClusterEvaluator(Evaluator):
    _series: dict[str, Stored]

    def __init__(
        self, rules: Rules, costs: Costs, acceleration: Acceleration, allocation: Allocation
    ) -> None:
        super().__init__()
        self._specs, self._tasks = allocation.specs, Tasks(allocation, acceleration)
        self._setup = store((rules, costs, self._tasks.on_node))
        self._genes = sharing_genes(rules)
        self._throughput, self._warm = Throughput(), False

    @property
    def reports(self) -> Sequence[WorkerSpec]:
        return self._specs  # a node that cannot provide what they say raises

    def score(self, jobs: Sequence[Job]) -> list[Floats]:
        work = Work(jobs, self._genes, self, self._throughput)
        turns = cycle(range(self.workers))
        batches = list(iter(lambda: work.batches.take(next(turns)), None))
        seconds = 0.0
        with closing(
            self._tasks.run(self._call(work.jobs_of(each)) for each in batches)
        ) as answers:
            for batch, (metrics, taken) in zip(batches, answers, strict=True):
                seconds += taken
                work.record(batch, metrics)
        if self._warm:  # the first call compiles
            self._throughput.record(work.cells, seconds)
        self._warm |= bool(batches)
        return work.results

    def _prepare(self, candles: Candles) -> Stored:
        return store(Payload.pack(candles))

    def _call(self, batch: list[Job]) -> Call:
        payloads = {job.series: self._series[job.series] for job in batch}
        names = {series: payload.name for series, payload in payloads.items()}
        arguments = self._setup.name, batch, names, list(self._series)
        return Call("score", arguments, (self._setup, *payloads.values()))
