"""The engine's face: it splits a population into waves, and picks the plan for each individual."""

from __future__ import annotations

from functools import cached_property, lru_cache, partial

import numpy as np

from backtest.broker.state import ORDER, Book
from backtest.costs import Costs
from backtest.engines.numba.compiled import Compiled, compile_rules
from backtest.engines.numba.driver import Batch
from backtest.engines.numba.layout import GAVE_UP
from backtest.engines.numba.market import Log, series_for
from backtest.engines.numba.runner import Task, run
from backtest.engines.numba.tables import Kept, Tables, keep_latest
from backtest.engines.numpy_series import Host
from backtest.hardware.devices import usable_cores
from backtest.records import FILL, HELD_BAR, TALLY, TRADE, Records, Replay
from backtest.window import Window
from ohlcv.candles import Candles, Floats, Integers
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
        self._series = lru_cache(1)(partial(series_for, candles))
        self._threads = threads or usable_cores()
        # Where the host gives tables, those it keeps and those in use take a quarter each.
        share = memory // 4 if compiled.hosted else 0
        fresh = Kept(candles, Host(candles, share))
        self._memory = (memory - 2 * share) // (1 + compiled.plan.confirms)
        key = compiled, candles.key, self._threads, memory
        self._kept = keep_latest(key, fresh) if compiled.repeatable else fresh
        self._hosted_room = share // (8 * len(candles))

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        task = self._task(window, costs, _new_log(0, 0))
        tallies = np.zeros(len(population), TALLY)
        for rows in self._waves(population):
            tallies[rows] = self._score(population[rows], task)
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        compiled, room = self._compiled, USUAL_TRADES
        while True:
            log = _new_log(room, len(window))
            batch, _ = self._run(compiled, individual[None], self._task(window, costs, log))
            if batch.progress["state"][0] == GAVE_UP:
                compiled = self._flagging
            elif batch.accounts["trades"][0] > room:
                room = int(batch.accounts["trades"][0])
            else:
                return _read_log(log, batch)

    def _task(self, window: Window, costs: Costs, log: Log) -> Task:
        return Task(window, costs, self._series(costs), self._kept.host, log)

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
        def open_tables(span: int) -> Tables:
            tables = self._kept.tables.get(key := compiled.plan.confirms)
            if tables is None or tables.span != span:
                limits = self._threads, self._memory
                tables = self._kept.tables[key] = Tables(
                    compiled.program, self._rules.genes, span, *limits
                )
            return tables

        try:
            return run(compiled, open_tables, population, task)
        except InputError:
            raise
        except BaseException:
            # Ctrl-C can leave their books half written, or a thread at work in them.
            self._kept.tables.pop(compiled.plan.confirms, None)
            raise


def _new_log(trades: int, bars: int) -> Log:
    rows = np.empty(trades, TRADE), np.empty(2 * trades, FILL), np.empty(bars, HELD_BAR)
    return Log(*rows, equity=np.zeros(bars))  # which stays zero after a ruin


def _read_log(log: Log, batch: Batch) -> Replay:
    account, position = batch.accounts.view(np.recarray)[0], batch.positions.view(np.recarray)[0]
    trades, fills = log.trades[: account.trades].copy(), log.fills[: account.fills].copy()
    held = log.held[: batch.progress["held"][0]].copy()
    for levels in (trades["stop"], trades["target"], held["stop"], held["target"]):
        levels[np.isinf(levels)] = np.nan
    orders = batch.levels[0, :, : ORDER.itemsize // 8].copy().view(ORDER)
    long, short = orders.view(np.recarray)[:, 0]
    book = Book(account, position, long, short, None, trades, fills)
    return Replay(batch.tallies, trades, fills, held, log.equity, book)
