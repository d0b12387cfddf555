"""Score a population on a pool of threads, a few individuals to a call of the kernel."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from backtest.cores import usable_cores
from backtest.costs import Costs
from backtest.numba_engine.cache import load_compiled
from backtest.numba_engine.codegen import generate
from backtest.numba_engine.plan import plan
from backtest.numba_engine.simulate import LEVELS, PADDING, Setup, simulate
from backtest.numba_engine.tables import MOST_VARIANTS, open_tables
from backtest.records import TALLY, TRADE, Records, Replay
from backtest.window import Window
from features import reach
from features.arithmetic import scalar_values
from features.graph import walk
from ohlcv.candles import PRICES, Candles, Floats, Integers
from ohlcv.errors import InputError
from strategy.rules import Rules

LARGEST_BATCH = 16
SCRATCH_SERIES = 6  # what a thread holds while it computes a table

_NO_TRADES = np.zeros(0, TRADE)


class NumbaEngine:
    name = "numba"
    device = "cpu"

    def __init__(self, rules: Rules, candles: Candles, *, threads: int | None, memory: int) -> None:
        self._rules = rules
        self._plan = plan(rules.sides)
        self._scanned = set(walk(signals.scanned for signals in self._plan.signals))
        self._warmup = reach.warmup(rules.roots)
        self._code = load_compiled(generate(self._plan))
        opens, highs, lows, closes = (np.ascontiguousarray(candles.columns[p]) for p in PRICES)
        self._bars = (opens, highs, lows, closes)

        # A quarter of the memory is for the batches in hand, and the rest for tables to keep.
        in_hand = memory // 4 // (8 * len(candles))
        each = len(self._plan.tables) + 1
        self._threads = max(
            1, min(threads or usable_cores(), 4 * in_hand // (each + SCRATCH_SERIES))
        )
        batch = (in_hand // self._threads - SCRATCH_SERIES) // each
        self._batch = max(1, min(batch, LARGEST_BATCH))
        held = self._threads * (self._batch * each + SCRATCH_SERIES) * 8 * len(candles)
        self._tables = open_tables(
            candles, self._plan.scalars, rules.domains, max(0, memory - held)
        )
        self._recipes = [self._tables.recipe(node) for node in self._plan.tables]
        self._recipes += [self._tables.summary(node) for node in self._plan.summaries]

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        scalars, setup = self._scalars(population, window), self._setup(window, costs)
        tallies = np.zeros(len(population), TALLY)

        def score_batch(rows: Integers) -> None:
            tallies[rows] = self._run(scalars[rows], setup, _NO_TRADES)

        order = self._sharing_order(scalars)
        size = max(1, min(self._batch, len(order) // (2 * self._threads)))
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        if self._threads == 1 or len(batches) <= 1:
            for batch in batches:
                score_batch(batch)
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(score_batch, batches))
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        scalars, setup = self._scalars(individual[None], window), self._setup(window, costs)
        count = int(self._run(scalars, setup, _NO_TRADES)["trades"][0])
        trades = np.zeros(count, TRADE)
        return Replay(self._run(scalars, setup, trades), trades)

    def _setup(self, window: Window, costs: Costs) -> Setup:
        if not 0 <= window.first <= window.last < len(self._bars[0]):
            raise IndexError(f"{window} lies outside {len(self._bars[0])} bars")
        addresses = self._code.scan.address, self._code.order.address
        return Setup(*addresses, int(window.first), int(window.last), costs.fee, costs.slippage)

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

    def _sharing_order(self, scalars: Floats) -> Integers:
        """The rows in an order that reuses a table while it is still in the processor's cache."""
        shared = [recipe for recipe in self._recipes if recipe.variants <= MOST_VARIANTS]
        shared.sort(key=lambda recipe: (recipe.node in self._scanned, recipe.variants))
        keys = [scalars[:, slot] for recipe in shared for slot in recipe.key]
        return np.lexsort(keys) if keys else np.arange(len(scalars))

    def _run(self, scalars: Floats, setup: Setup, trades: Records) -> Records:
        held = [[self._tables.get(r, row) for r in self._recipes] for row in scalars.tolist()]
        addresses = np.array([[table.address for table in row] for row in held], dtype=np.int64)
        flags = np.empty(setup.last + 1 + PADDING, np.uint8)
        levels = np.empty(2 * len(LEVELS))
        tallies = np.zeros(len(scalars), TALLY)
        simulate(setup, self._bars, addresses, scalars, flags, levels, tallies, trades)
        return tallies
