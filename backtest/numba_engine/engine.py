"""Score a population on a pool of threads."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np

from backtest.cores import usable_cores
from backtest.costs import Costs
from backtest.host import Host
from backtest.numba_engine.cache import load_compiled
from backtest.numba_engine.codegen import generate
from backtest.numba_engine.driver import Workspace, work
from backtest.numba_engine.market import Setup, series_for
from backtest.numba_engine.plan import plan
from backtest.numba_engine.tables import open_tables
from backtest.records import TALLY, TRADE, Records, Replay
from backtest.window import Window
from features import reach
from features.arithmetic import scalar_values
from features.graph import Op, walk
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.errors import InputError
from strategy.rules import Rules

RUNS_PER_THREAD = 8  # enough for the threads to end together
LONGEST_RUN = 1 << 24  # in bars times individuals, so that Ctrl-C is soon heard


class NumbaEngine:
    name = "numba"
    device = "cpu"

    def __init__(self, rules: Rules, candles: Candles, *, threads: int | None, memory: int) -> None:
        self._rules = rules
        self._plan = plan(rules.sides)
        self._warmup = reach.warmup(rules.roots)
        self._code = load_compiled(generate(self._plan))
        self._size, self._series = len(candles), lru_cache(1)(partial(series_for, candles))
        threads = threads or usable_cores()
        # Where the host gives tables, those it keeps and those in use take a quarter each.
        self._hosted = [node for node in walk(self._plan.tables) if node.op is Op.TABLE]
        share = memory // 4 if self._hosted else 0
        self._host = Host(candles, share)
        self._tables = open_tables(self._plan, candles, rules.domains, threads, memory - 2 * share)
        varying = sum(bool(node.genes) for node in self._hosted)
        self._wave = max(1, share // (8 * len(candles) * varying)) if varying else sys.maxsize

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        tallies, genes = np.zeros(len(population), TALLY), self._rules.by_gene(population)
        keys = [genes[name] for node in self._hosted for name in node.genes]
        order = np.lexsort(keys) if keys else np.arange(len(population))
        for start in range(0, len(order), self._wave):
            rows = order[start : start + self._wave]
            tallies[rows] = self._run(population[rows], window, costs, np.zeros(0, TRADE))
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        count = int(self.score(individual[None], window, costs)["trades"][0])
        trades = np.zeros(count, TRADE)
        return Replay(self._run(individual[None], window, costs, trades), trades)

    def _run(self, population: Floats, window: Window, costs: Costs, trades: Records) -> Records:
        setup, tables, count = self._setup(window, costs), self._tables, len(population)
        tallies = np.zeros(count, TALLY)
        scalars = self._scalars(population, window)
        threads = min(tables.threads, count)
        length = max(1, min(count // (RUNS_PER_THREAD * threads), LONGEST_RUN // self._size))
        bars = self._series(costs)
        runs = [slice(start, start + length) for start in range(0, count, length)]

        def serve(space: Workspace) -> None:
            try:
                while run := _pop(runs):
                    rows = scalars[run], ids[run], slots[run], given[run], tallies[run]
                    work(setup, bars, tables.store, space, *rows, trades)
            finally:
                runs.clear()  # after an error or Ctrl-C, the other threads stop too

        with tables.lock, ThreadPoolExecutor(threads) as pool:
            order, ids, slots = tables.arrange(scalars)
            scalars = scalars[order]
            given, _alive = self._given(population[order], ids)
            own, *others = map(tables.workspace, range(threads))
            helping = pool.map(serve, others)
            serve(own)
            list(helping)
        return tallies[np.argsort(order)]

    def _given(self, population: Floats, ids: Integers) -> tuple[Integers, list[Floats]]:
        """The addresses of the tables that the data and the host give, and the arrays there."""
        addresses, arrays = np.zeros_like(ids), []
        for place, node in self._tables.given.items():
            _, leaders, variants = np.unique(ids[:, place], return_index=True, return_inverse=True)
            series = [self._host.series(node, self._genes(population[row])) for row in leaders]
            arrays += (own := [np.ascontiguousarray(values, np.float64) for values in series])
            addresses[:, place] = np.array([values.ctypes.data for values in own])[variants]
        return addresses, arrays

    def _genes(self, individual: Floats) -> dict[str, float]:
        return {name: float(value) for name, value in self._rules.by_gene(individual).items()}

    def _setup(self, window: Window, costs: Costs) -> Setup:
        if not 0 <= window.first <= window.last < self._size:
            raise IndexError(f"{window} lies outside {self._size} bars")
        addresses = self._code.scan.address, self._code.order.address, self._code.manage.address
        terms = costs.maker_fee, costs.taker_fee, costs.slippage, costs.rate(1), costs.rate(-1)
        return Setup(*addresses, int(window.first), int(window.last), *terms)

    def _scalars(self, population: Floats, window: Window) -> Floats:
        """A row of the plan's scalars for each individual."""
        lengths = [use.length for use in self._rules.windows]
        wanted = [*self._plan.scalars, *lengths, self._warmup]
        values = scalar_values(wanted, self._rules.by_gene(population))
        # The kernels do not check their indices, so this is what keeps them inside the tables.
        sound = all((values[use.length] >= use.least).all() for use in self._rules.windows)
        if not (sound and (values[self._warmup] <= window.first).all()):
            raise InputError(
                f"Some values of the genes of {self._rules.name} give a window that is too short, "
                "or longer than the warm-up. Narrow the genes' ranges."
            )
        scalars = np.empty((len(population), len(self._plan.scalars)))
        for slot, node in enumerate(self._plan.scalars):
            scalars[:, slot] = values[node]
        return scalars


def _pop(runs: list[slice]) -> slice | None:
    try:
        return runs.pop()
    except IndexError:
        return None
