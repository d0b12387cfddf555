"""The engine for a portfolio. A table has all the symbols, whole: a series is not cut in chunks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from backtest.broker.state import POSITION
from backtest.costs import Costs
from backtest.engines.numba.chunks import Chunk, Cuts
from backtest.engines.numba.compiled import Compiled
from backtest.engines.numba.driver import (
    LONGEST_CALL,
    LONGEST_RUN,
    Batch,
    Code,
    TableCache,
    Workspace,
    clear,
    make_tables,
    take_rows,
)
from backtest.engines.numba.engine import NumbaEngine, new_log, read_log
from backtest.engines.numba.intrinsics import kernel, pointer
from backtest.engines.numba.layout import GAVE_UP, PROGRESS, STRETCH
from backtest.engines.numba.market import Log, Prices, Setup
from backtest.engines.numba.runner import Task, Work, setup_for
from backtest.engines.numba.simd import WIDTH
from backtest.engines.numba.simulate_portfolio import Context, Market, State, simulate_portfolio
from backtest.engines.numba.tables import Tables
from backtest.records import Records, Replay
from backtest.window import Window, own_windows
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import Panel, join
from strategy.rules import Rules

SYMBOL = np.dtype(
    [
        ("first", "i8"),  # its own window
        ("last", "i8"),
        ("end", "i8"),  # where a position must leave: `last`, or -1 if the symbol goes on
        # Addresses: of the account's bar for each of its own, and of its `Prices`' marks at each
        # of the account's bars.
        ("places", "i8"),
        ("long_marks", "i8"),
        ("short_marks", "i8"),
    ]
)
_SPARE = 2 * WIDTH  # closes after the last that a vector may touch


class _MarketArrays(NamedTuple):
    symbols: Records
    prices: Integers
    latest: np.ndarray
    filtered: bool
    slots: int  # which scalar is `max_positions`


class _StateArrays(NamedTuple):
    equity: Floats
    positions: Records
    progress: Records
    levels: Floats
    stretches: Floats
    results: Integers
    priorities: Floats
    lists: Integers


class _Kernel:
    """`_work` for one call. Each thread gets a state of its own."""

    def __init__(
        self, compiled: Compiled, tables: Tables, task: Task, market: _MarketArrays
    ) -> None:
        self._given = setup_for(compiled, task), market, tables.code, tables.cache
        self._log = task.log
        self.states: defaultdict[int, _StateArrays] = defaultdict(
            partial(_new_state, compiled, *market.latest.shape)
        )

    def __call__(self, space: Workspace, batch: Batch, chunk: Chunk) -> bool:
        return _work(*self._given, space, self.states[id(space)], batch, chunk, self._log)


class PortfolioEngine(NumbaEngine):
    def __init__(self, rules: Rules, candles: Candles, *, threads: int | None, memory: int) -> None:
        """One symbol's bars are a portfolio of that one."""
        self._panel = candles if isinstance(candles, Panel) else join({"": candles})
        bars = candles if candles.peers else self._panel  # whose cross-sections are of its peers
        super().__init__(rules, bars, threads=threads, memory=memory)
        self._latest = latest = _latest_bars(self._panel)
        series = self._series
        self._marks = lru_cache(1)(lambda costs: _on_clock(series(costs), latest))

    def replay(
        self, individual: Floats, window: Window, costs: Costs, going_on: Collection[str] = ()
    ) -> Replay:
        """The symbols that are `going_on` keep their positions and orders after their last bar.

        Their open trades are left out of `trades`, whose rows then no longer match the numbers in
        `fills` and `held`.
        """
        compiled, alone = self._compiled, individual[None]
        # A replay reads more signals, so it is for scoring to say which plan suits the individual.
        scored, _ = self._run(compiled, alone, self._task(window, costs, new_log(0, 0, 0, 0)))
        slots = min(int(scored.scalars[0, _slots(compiled)]), len(self._symbols))
        if scored.progress["state"][0] == GAVE_UP:
            compiled = self._flagging
        room = int(scored.accounts["trades"][0]) + len(self._symbols)
        while True:
            log = new_log(room, slots * len(window), len(window), len(window))
            task = self._task(window, costs, log)
            tables, work = self._prepare(compiled, alone, task, going_on)
            batch, _ = self._run_prepared(compiled, tables, work, task)
            if (entries := int(batch.accounts["entries"][0])) <= room:
                assert isinstance(work.kernel, _Kernel)
                (state,) = work.kernel.states.values()
                return read_log(log, batch, state.positions, state.levels)
            room = entries

    def _prepare(
        self, compiled: Compiled, population: Floats, task: Task, going_on: Collection[str] = ()
    ) -> tuple[Tables, Work]:
        panel, window, lengths = self._panel, task.window, list(map(len, self._symbols))
        if not 0 <= window.first <= window.last < len(panel):
            raise IndexError(f"{window} lies outside {len(panel)} bars")
        warm = panel.warmup if len(lengths) > 1 else max(panel.warmup, window.first)
        scalars = compiled.scalars.of(population, Window(warm, warm), warm + 1)
        tables = self._tables(compiled, lengths, panel.warmup)

        symbols, (long, short) = np.zeros(len(lengths), SYMBOL), self._marks(task.costs)
        windows = own_windows(panel, window)
        symbols["first"] = [own.first for own in windows.values()]
        symbols["last"] = [own.last for own in windows.values()]
        symbols["end"] = np.where([name in going_on for name in windows], -1, symbols["last"])
        symbols["places"] = self._places
        for name, marks in (("long_marks", long), ("short_marks", short)):
            symbols[name] = marks.ctypes.data + marks.strides[0] * np.arange(len(marks))
        prices = np.array([[each.ctypes.data for each in bars] for bars in task.bars])
        filtered = compiled.plan.signalled != compiled.plan.flags[:2]
        market = _MarketArrays(symbols, prices, self._latest, filtered, _slots(compiled))

        longest, leads = max(lengths), np.zeros(len(compiled.program.smoothed), np.int64)
        cuts, chunks = Cuts(longest, sum(lengths), leads), [Chunk(0, longest, longest)]
        step = _Kernel(compiled, tables, task, market)
        return tables, Work(population, scalars, cuts, chunks, step, (long, short, panel))

    @cached_property
    def _places(self) -> list[int]:
        return [own.ctypes.data for own in self._panel.places.values()]


def _slots(compiled: Compiled) -> int:
    return compiled.plan.scalars.index(compiled.rules.max_positions)


def _latest_bars(panel: Panel) -> np.ndarray:
    latest = np.empty((len(panel.members), len(panel) + 1), np.int32)
    for row, places in zip(latest, panel.places.values(), strict=True):
        row[:] = np.searchsorted(places, np.arange(len(panel) + 1)) - 1
    return latest


def _on_clock(series: list[tuple[Floats, ...]], latest: np.ndarray) -> tuple[Floats, Floats]:
    """Each side's marks at the account's closes: a symbol with no bar keeps its last."""
    prices = [Prices(*bars) for bars in series]

    def carried(name: str) -> Floats:
        marks = np.zeros((len(latest), latest.shape[1] + _SPARE))
        for row, own, bars in zip(marks, prices, latest, strict=True):
            if len(own.close):
                row[: len(bars) - 1] = getattr(own, name)[bars[1:]]
        return marks

    long, same = carried("long_marks"), all(own.short_marks is own.long_marks for own in prices)
    return long, long if same else carried("short_marks")


def _new_state(compiled: Compiled, symbols: int, bars: int) -> _StateArrays:
    return _StateArrays(
        np.empty(bars + _SPARE),
        np.zeros(symbols, POSITION),
        np.zeros(symbols, PROGRESS),
        compiled.levels[None].repeat(symbols, axis=0),
        np.zeros((symbols, STRETCH)),
        np.zeros((symbols, len(compiled.program.results)), np.int64),
        np.zeros(symbols),
        np.zeros((5, symbols + 1), np.int64),
    )


@kernel
def _work(
    setup: Setup,
    shared: _MarketArrays,
    code: Code,
    cache: TableCache,
    space: Workspace,
    own: _StateArrays,
    batch: Batch,
    chunk: Chunk,
    log: Log,
) -> bool:
    """Take rows from the cursor for a while, and say whether any are left."""
    (count, width), lists = shared.latest.shape, own.lists.shape[1]
    prices, latest = pointer(shared.prices, 0), pointer(shared.latest, 0)
    market = Market(shared.symbols, prices, latest, count, width, shared.filtered)
    clear(space)
    left = 1 + LONGEST_CALL // (count * width)
    while left > 0:
        start, end = take_rows(batch, min(left, LONGEST_RUN))
        if start >= end:
            return False
        left -= end - start
        for row in range(start, end):
            make_tables(code, cache, space, batch, chunk, row, chunk.size)
            for symbol in range(count):
                for slot in range(len(code.results)):
                    register = code.results[slot]
                    shift = code.shifts[symbol, register]
                    own.results[symbol, slot] = space.registers[register] + shift
            state = State(
                batch.accounts[row],
                space.last_trade[0],
                pointer(batch.scalars, row * batch.scalars.shape[1]),
                pointer(own.equity, 0),
                own.positions,
                own.progress,
                pointer(own.levels, 0),
                pointer(own.stretches, 0),
                pointer(own.results, 0),
                pointer(own.lists, 0),
                pointer(own.priorities, 0),
                pointer(own.lists, lists),
                pointer(own.lists, 2 * lists),
                pointer(own.lists, 3 * lists),
                pointer(own.lists, 4 * lists),
                own.levels.shape[2],
                own.results.shape[1],
            )
            slots = int(min(batch.scalars[row, shared.slots], count))
            context = Context(setup, market, state, log)
            simulate_portfolio(context, slots, batch.progress[row], batch.tallies[row])
    return True
