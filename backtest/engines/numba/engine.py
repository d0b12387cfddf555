"""The engine's face: it splits a population into waves, and picks the plan for each individual."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np

from backtest.broker.state import ORDER, Book
from backtest.costs import Costs
from backtest.engines.numba.chunks import Chunk, cut
from backtest.engines.numba.compiled import Compiled, compile_rules
from backtest.engines.numba.driver import Batch, Workspace, work
from backtest.engines.numba.layout import GAVE_UP
from backtest.engines.numba.market import Log, new_log, series_for
from backtest.engines.numba.runner import Task, Work, run, setup_for
from backtest.engines.numba.tables import Kept, Tables, keep_latest
from backtest.engines.numpy_series import Host, PanelHost
from backtest.hardware.devices import usable_cores
from backtest.records import TALLY, Records, Replay
from backtest.window import Window
from features.graph.node import Node
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import Panel, each_symbol
from ohlcv.support.errors import InputError
from strategy.rules import Rules

LARGEST_WAVE = 1 << 15  # individuals, so that the memory for their accounts is bounded
USUAL_TRADES = 1 << 12  # a replay with more is run again


class NumbaEngine:
    name = "numba"
    device = "cpu"

    def __init__(self, rules: Rules, candles: Candles, *, threads: int | None, memory: int) -> None:
        self._rules = rules
        self._compiled = compiled = compile_rules(rules, confirming=True)
        self._symbols = symbols = each_symbol(candles)
        self._series = lru_cache(1)(lambda costs: [series_for(each, costs) for each in symbols])
        self._read_columns: dict[Node, Floats] = {}
        self._threads = threads or usable_cores()
        # Where the host gives tables, those it keeps and those in use take a quarter each.
        share = memory // 4 if compiled.hosted else 0
        fresh = Kept(
            candles,
            PanelHost(candles, share) if isinstance(candles, Panel) else Host(candles, share),
        )
        self._memory = (memory - 2 * share) // (1 + compiled.plan.confirms)
        key = compiled, candles.key, self._threads, memory
        self._kept = keep_latest(key, fresh) if compiled.repeatable else fresh
        self._hosted_room = share // (8 * sum(map(len, symbols)))

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        task = self._task(window, costs, new_log())
        tallies = np.zeros(len(population), TALLY)
        for rows in self._waves(population):
            tallies[rows] = self._score(population[rows], task)
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        compiled, room = self._compiled, USUAL_TRADES
        while True:
            log = new_log(room, 2 * room, len(window), len(window), compiled.plan.reads_facts)
            batch, _ = self._run(compiled, individual[None], self._task(window, costs, log))
            if batch.progress["state"][0] == GAVE_UP:
                compiled = self._flagging
            elif batch.accounts["trades"][0] > room:
                room = int(batch.accounts["trades"][0])
            else:
                return read_log(log, batch, batch.positions, batch.levels)

    def _task(self, window: Window, costs: Costs, log: Log) -> Task:
        return Task(window, costs, self._series(costs), self._kept.host, log, self._read_columns)

    def _waves(self, population: Floats) -> list[slice] | list[np.ndarray]:
        """Parts of the population for each of which the host's tables fit the memory."""
        count, compiled = len(population), self._compiled
        if not (compiled.hosted_genes and count):
            return [slice(at, at + LARGEST_WAVE) for at in range(0, count, LARGEST_WAVE)]
        genes = self._rules.by_gene(population)
        order = np.lexsort([genes[name] for name in compiled.hosted_genes])
        numbers = compiled.given_numbering.number(population)[order]
        fresh = np.append(0, (numbers[1:] != numbers[:-1]).sum(axis=1))
        room = max(1, self._hosted_room - len(compiled.hosted))
        fits = len(np.unique(numbers)) <= room
        waves = np.arange(count) // LARGEST_WAVE + (0 if fits else fresh.cumsum() // room)
        return np.split(order, 1 + np.flatnonzero(np.diff(waves)))

    def _score(self, population: Floats, task: Task) -> Records:
        batch, rows = self._run(self._compiled, population, task)
        tallies = batch.tallies.take(rows)
        if (gave_up := batch.progress["state"][rows] == GAVE_UP).any():
            batch, rows = self._run(self._flagging, population[gave_up], task)
            tallies[gave_up] = batch.tallies.take(rows)
        return tallies

    @cached_property
    def _flagging(self) -> Compiled:
        """The plan for individuals whose signals would need too many probes."""
        return compile_rules(self._rules, confirming=False)

    def _run(self, compiled: Compiled, population: Floats, task: Task) -> tuple[Batch, Integers]:
        return self._run_prepared(compiled, *self._prepare(compiled, population, task), task)

    def _run_prepared(
        self, compiled: Compiled, tables: Tables, work: Work, task: Task
    ) -> tuple[Batch, Integers]:
        try:
            return run(compiled, tables, work, task)
        except InputError:
            raise
        except BaseException:
            # Ctrl-C can leave their books half written, or a thread at work in them.
            self._kept.tables.pop(compiled.plan.confirms, None)
            raise

    def _prepare(self, compiled: Compiled, population: Floats, task: Task) -> tuple[Tables, Work]:
        size, setup = len(self._symbols[0]), setup_for(compiled, task)
        scalars = compiled.scalars.of(population, task.window, size)
        cuts = cut(compiled.plan, compiled.program.smoothed, scalars, size)
        tables = self._tables(compiled, [cuts.span], 0)
        bars = np.array([each.ctypes.data for each in task.bars[0]])

        def kernel(space: Workspace, batch: Batch, chunk: Chunk) -> bool:
            given = setup, bars, tables.code, tables.cache
            return bool(work(*given, space, batch, chunk, task.log))

        return tables, Work(population, scalars, cuts, cuts.chunks(size, setup.last), kernel)

    def _tables(self, compiled: Compiled, lengths: list[int], warmup: int) -> Tables:
        tables = self._kept.tables.get(key := compiled.plan.confirms)
        if tables is None or tables.span != sum(lengths):
            limits = self._threads, self._memory
            tables = Tables(compiled.program, self._rules.genes, lengths, warmup, *limits)
            self._kept.tables[key] = tables
        return tables


def read_log(log: Log, batch: Batch, positions: Records, levels: Floats) -> Replay:
    """With a book for each of these positions, whose orders begin its two rows of levels."""
    account = batch.accounts.view(np.recarray)[0]
    still_open = positions["trade"][positions["side"] != 0]
    trades = np.delete(log.trades[: account.entries], still_open)
    fills = log.fills[: account.fills].copy()
    held = log.held[: batch.progress["held"][0]].copy()
    for prices in (trades["stop"], trades["target"], held["stop"], held["target"]):
        prices[np.isinf(prices)] = np.nan
    orders = levels[:, :, : ORDER.itemsize // 8].copy().view(ORDER).view(np.recarray)[:, :, 0]
    books = [
        Book(account, position, long, short, None, trades[:0], fills[:0])
        for position, (long, short) in zip(positions.view(np.recarray), orders, strict=True)
    ]
    return Replay(
        batch.tallies,
        trades,
        fills,
        held,
        log.equity,
        books,
        log.positions,
        log.facts[: len(held)].copy(),
    )
