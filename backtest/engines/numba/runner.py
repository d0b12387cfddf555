"""Takes a population through one plan, chunk by chunk, on a pool of threads."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import NamedTuple

import numpy as np

from backtest.broker.state import POSITION, new_accounts, terms_of
from backtest.costs import Costs
from backtest.engines.compiler.plan import NEXT_BOTTOM, NEXT_TOP
from backtest.engines.numba.chunks import Chunk, Cuts
from backtest.engines.numba.compiled import Compiled
from backtest.engines.numba.driver import Batch, Workspace
from backtest.engines.numba.layout import new_progress
from backtest.engines.numba.market import Log, Setup
from backtest.engines.numba.tables import Tables
from backtest.engines.numpy_series import Host
from backtest.records import TALLY
from backtest.window import Window
from features.graph.node import Node, Op
from ohlcv.candles import Floats, Integers

SHARES_PER_THREAD = 4
LEAST_SHARE = 1 << 17  # bars times individuals that are worth waking a thread for


class Task(NamedTuple):
    """What is the same for every individual of a call."""

    window: Window
    costs: Costs
    bars: list[tuple[Floats, ...]]  # from `series_for`, for each symbol
    host: Host
    log: Log
    columns: dict[Node, Floats]  # those that have been read, for the engine's later calls


class Work(NamedTuple):
    """A population, ready for a kernel."""

    population: Floats
    scalars: Floats
    cuts: Cuts
    chunks: list[Chunk]
    # Takes rows of a batch through a chunk for a while, and says whether any are left.
    kernel: Callable[[Workspace, Batch, Chunk], bool]
    arrays: object = None  # any others that it points into


def run(compiled: Compiled, tables: Tables, work: Work, task: Task) -> tuple[Batch, Integers]:
    """The finished batch, and each individual's row in it."""
    population, scalars, cuts, chunks, kernel, _ = work
    count, size = len(population), sum(len(bars[0]) for bars in task.bars)
    threads = max(1, min(tables.threads, count, count * cuts.span // LEAST_SHARE))

    with tables.lock:
        if cuts.span < size:
            tables.forget()
        order, variants = tables.arrange(population)
        lacking = tables.lacking(variants)
        given, arrays = _given(compiled, population[order], lacking, task, tables.threads)
        carried = int(variants.max()) + 1 if cuts.span < size else 0
        batch = Batch(
            scalars=scalars[order],
            variants=variants,
            given=given,
            accounts=new_accounts(count),
            positions=np.zeros(count, POSITION),
            progress=new_progress(count, int(task.window.first)),
            levels=compiled.levels[None].repeat(count, axis=0),
            tallies=np.zeros(count, TALLY),
            leads=cuts.leads,
            smoothers=np.zeros((2, carried, 3 * len(cuts.leads))),
            cursor=np.zeros(1, dtype=np.int64),
            shares=SHARES_PER_THREAD * threads,
        )
        batch.tallies["equity"] = 1

        def serve(space: Workspace, chunk: Chunk, _alive: object = (arrays, work, task)) -> None:
            """It holds all that the kernel points into, in case Ctrl-C makes it outlive `run`."""
            try:
                while kernel(space, batch, chunk):
                    pass
            finally:
                batch.cursor[0] = count  # after an error or Ctrl-C, the other threads stop too

        own, *others = map(tables.workspace, range(threads))
        for chunk in chunks:
            if chunk.origin:
                tables.next_chunk()
            batch.cursor[0] = 0
            helping: list[Future[None]] = []
            try:
                helping += (_helpers(tables.threads).submit(serve, each, chunk) for each in others)
                serve(own, chunk)
            finally:
                batch.cursor[0] = count
                _join(helping)
    back = np.empty_like(order)
    back[order] = np.arange(count)
    return batch, back


@cache
def _helpers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="evobt")


def _join(helping: list[Future[None]]) -> None:
    """Wait for the threads that started, even through Ctrl-C: they write to the call's memory."""
    started = [future for future in helping if not future.cancel()]
    try:
        wait(started)
    finally:
        wait(started)
    for future in started:
        future.result()


def setup_for(compiled: Compiled, task: Task) -> Setup:
    return Setup(
        order=compiled.address_of("order"),
        manage=compiled.address_of("manage"),
        read_rungs=compiled.address_of("read_rungs"),
        first=int(task.window.first),
        last=int(task.window.last),
        terms=terms_of(task.costs),
    )


def _given(
    compiled: Compiled, population: Floats, lacking: np.ndarray, task: Task, threads: int
) -> tuple[Integers, list[Floats]]:
    """The addresses of the tables that the data and the host give, and the arrays there.

    A table is not asked for if every stage that reads it is already kept.
    """
    program, names = compiled.program, list(compiled.rules.domains)
    addresses, arrays = np.zeros((len(population), len(program.given)), dtype=np.int64), []
    numbers = compiled.given_numbering.number(population) if compiled.hosted_genes else addresses
    for place, node in enumerate(program.given):
        if node.op is Op.COLUMN:
            if node not in task.columns:
                task.columns[node] = _column(node, task)
            addresses[:, place] = task.columns[node].ctypes.data
            continue
        rows: Integers | slice = slice(None)
        if place not in program.results:
            readers = [place in stage.inputs for stage in program.stages]
            rows = np.flatnonzero(lacking[:, readers].any(axis=1))
        if not len(wanting := population[rows]):
            continue
        leaders = variants = np.zeros(1, dtype=np.int64)
        if node.genes:
            _, leaders, variants = np.unique(
                numbers[rows, place], return_index=True, return_inverse=True
            )
        genes = [dict(zip(names, row, strict=True)) for row in wanting[leaders].tolist()]
        series = task.host.several(node, genes, threads=threads)
        arrays += (own := [np.ascontiguousarray(values, np.float64) for values in series])
        addresses[rows, place] = np.array([values.ctypes.data for values in own])[variants]
    return addresses, arrays


def _column(node: Node, task: Task) -> Floats:
    if node in (NEXT_TOP, NEXT_BOTTOM):
        return np.concatenate([_next_reach(bars, upwards=node == NEXT_TOP) for bars in task.bars])
    return np.ascontiguousarray(task.host.several(node, [{}], threads=1)[0], np.float64)


def _next_reach(bars: tuple[Floats, ...], *, upwards: bool) -> Floats:
    opens, highs, lows = bars[:3]
    reach = np.maximum(opens, highs) if upwards else np.minimum(opens, lows)
    return np.append(reach, np.inf if upwards else -np.inf)[1:]  # a bar to come may reach anything
