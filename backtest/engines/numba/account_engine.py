"""The engine for all that `simulate_account` serves.

A table has all the symbols, whole: a series is not cut in chunks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from backtest.broker.state import POSITION, terms_of
from backtest.costs import Costs, known_spreads
from backtest.engines.numba.account_state import OWN_TERMS, SYMBOL, Context, Market, State, Traits
from backtest.engines.numba.building import kernel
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
from backtest.engines.numba.engine import NumbaEngine, read_log
from backtest.engines.numba.intrinsics import inlined, pointer
from backtest.engines.numba.layout import ENTRY_PRICE, GAVE_UP, PROGRESS, STRETCH, UNFILLED
from backtest.engines.numba.market import FLAGGED, SIGNALLED, Log, Prices, Setup, new_log
from backtest.engines.numba.runner import Task, Work, setup_for
from backtest.engines.numba.series import interpreter
from backtest.engines.numba.simd import WIDTH
from backtest.engines.numba.simulate_account import simulate_account
from backtest.engines.numba.tables import Tables
from backtest.records import Records, Replay
from backtest.window import Window, own_windows, previous_day_ends
from features.graph import node as graph
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.instruments import Instrument
from ohlcv.panel import ALONE, Panel, join
from strategy.rules import Rules

_SPARE = 2 * WIDTH  # closes after the last that a vector may touch


class _MarketArrays(NamedTuple):
    symbols: Records
    prices: Integers
    days: Integers
    traits: Traits


class _StateArrays(NamedTuple):
    equity: Floats
    positions: Records
    progresses: Records
    rungs: Records
    levels: Floats
    stretches: Floats
    results: Integers
    priorities: Floats
    lists: Integers


class _Kernel:
    """`_work` for one call. Each thread gets a state of its own."""

    def __init__(
        self, compiled: Compiled, tables: Tables, task: Task, market: _MarketArrays, simple: bool
    ) -> None:
        self._given = setup_for(compiled, task), market, tables.code, tables.cache
        self._log = task.log
        self._work = _work_simply if simple else _work_fully
        self.states: defaultdict[int, _StateArrays] = defaultdict(
            partial(_new_state, compiled, len(market.symbols), len(market.days))
        )

    def __call__(self, space: Workspace, batch: Batch, chunk: Chunk) -> bool:
        state = self.states[id(space)]
        return bool(self._work((*self._given, space, state, batch, chunk, self._log)))


class AccountEngine(NumbaEngine):
    def __init__(self, rules: Rules, candles: Candles, *, threads: int | None, memory: int) -> None:
        """One symbol's bars are a portfolio of that one, by default with one slot."""
        self._panel = candles if isinstance(candles, Panel) else join({ALONE: candles})
        rules = rules if rules.max_positions else rules.in_portfolio(graph.ONE)
        super().__init__(rules, candles, threads=threads, memory=memory)
        series, places, bars = self._series, self._panel.places.values(), len(candles)
        self._latest = [_latest_bars(own, bars) for own in places]
        self._marks = lru_cache(1)(lambda costs: _on_clock(series(costs), places, bars))

    def replay(
        self, individual: Floats, window: Window, costs: Costs, going_on: Collection[str] = ()
    ) -> Replay:
        """The symbols that are `going_on` keep their positions and orders after their last bar.

        Their open trades are left out of `trades`, whose rows then no longer match the numbers in
        `fills` and `held`.
        """
        compiled, alone = self._compiled, individual[None]
        # A replay reads more signals, so it is for scoring to say which plan suits the individual.
        scored, _ = self._run(compiled, alone, self._task(window, costs, new_log()))
        slots = min(int(scored.scalars[0, _slots(compiled)]), len(self._symbols))
        if scored.progress["state"][0] == GAVE_UP:
            compiled = self._flagging
        room, plan = int(scored.accounts["trades"][0]) + len(self._symbols), compiled.plan
        while True:
            fills, bars = room * (2 + plan.most_rungs), len(window)
            log = new_log(room, fills, slots * bars, bars, plan.reads_facts)
            task = self._task(window, costs, log)
            tables, work = self._prepare(compiled, alone, task, going_on)
            batch, _ = self._run_prepared(compiled, tables, work, task)
            if (entries := int(batch.accounts["entries"][0])) <= room:
                break
            room = entries
        assert isinstance(work.kernel, _Kernel)
        (state,) = work.kernel.states.values()
        counts = {side.direction: len(side.rungs) for side in self._rules.sides}
        rows = state.rungs.reshape(len(self._symbols), 2, plan.most_rungs)
        sides = state.positions["side"].tolist()
        rungs = [row[int(s < 0), : counts.get(s, 0)] for row, s in zip(rows, sides, strict=True)]
        facts = state.levels[:, 0, ENTRY_PRICE:UNFILLED]
        replay = read_log(log, batch, state.positions, state.levels)
        return replay._replace(rungs=rungs, last_facts=facts)

    def _prepare(
        self, compiled: Compiled, population: Floats, task: Task, going_on: Collection[str] = ()
    ) -> tuple[Tables, Work]:
        panel, window, lengths = self._panel, task.window, list(map(len, self._symbols))
        if not 0 <= window.first <= window.last < len(panel):
            raise IndexError(f"{window} lies outside {len(panel)} bars")
        warm = panel.warmup if len(lengths) > 1 else max(panel.warmup, window.first)
        scalars = compiled.scalars.of(population, Window(warm, warm), warm + 1)
        tables = self._tables(compiled, lengths, panel.warmup)

        symbols, marks = self._described.copy(), self._marks(task.costs)
        windows = own_windows(panel, window)
        symbols["first"] = [own.first for own in windows.values()]
        symbols["last"] = [own.last for own in windows.values()]
        symbols["end"] = np.where([name in going_on for name in windows], -1, symbols["last"])
        for name, rows in zip(("long_marks", "short_marks"), marks, strict=True):
            symbols[name] = rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
        terms = {own: terms_of(task.costs, own) for own in set(self._instruments)}
        for name in OWN_TERMS:
            symbols[name] = [getattr(terms[own], name) for own in self._instruments]
        prices = np.array([[each.ctypes.data for each in bars] for bars in task.bars])
        traits = self._traits(compiled, tables.code.sparse, task.costs, bool(going_on))
        market = _MarketArrays(symbols, prices, self._days, traits)
        special = traits.fills_at_close or traits.reads_account or self._rules.has_instruments
        step = _Kernel(compiled, tables, task, market, len(lengths) == 1 and not special)

        longest, leads = max(lengths), np.zeros(len(compiled.program.smoothed), np.int64)
        cuts, chunks = Cuts(longest, sum(lengths), leads), [Chunk(0, longest, longest)]
        return tables, Work(population, scalars, cuts, chunks, step, (self, marks))

    def _traits(self, compiled: Compiled, sparse: int, costs: Costs, goes_on: bool) -> Traits:
        plan, rules = compiled.plan, self._rules
        # A price that is rounded may be reached where the filter says that it is not.
        rounds = any(own.tick for own in self._instruments)
        reads_account = graph.reads_account(*rules.roots)
        filtered = plan.signalled != plan.flags[:2] and not (rounds or reads_account)
        return Traits(
            slots=_slots(compiled),
            sparse=sparse,
            waking=FLAGGED if filtered else SIGNALLED,
            filtered=filtered,
            may_give_up=plan.confirms,
            rungs=plan.most_rungs,
            fills_at_close=rules.sides[0].fills_at_close,
            reads_account=reads_account,
            liquidates=any(own.maintenance_margin for own in self._instruments),
            goes_on=goes_on,
            capital=float(costs.capital),
        )

    @cached_property
    def _instruments(self) -> list[Instrument]:
        return [each.instrument or Instrument() for each in self._symbols]

    @cached_property
    def _columns(self) -> list[tuple[Floats | None, Floats | None]]:
        """Each symbol's spreads and funding rates, with what is missing filled in."""
        columns = []
        for candles, own in zip(self._symbols, self._instruments, strict=True):
            funding = np.nan_to_num(candles.columns[own.funding]) if own.funding else None
            columns.append((known_spreads(candles), funding))
        return columns

    @cached_property
    def _described(self) -> Records:
        """The parts of each SYMBOL that no window or cost changes."""
        rules, symbols = self._rules, np.zeros(len(self._symbols), SYMBOL)
        managing = [node for side in rules.sides for node in side.managing.values()]
        rungs = [rung for side in rules.sides for rung in side.rungs]
        read = graph.state_read([*managing, *(n for rung in rungs for n in rung.nodes.values())])
        by_adds = graph.state_read(n for rung in rungs if rung.adds for n in rung.nodes.values())
        liquidates = any(own.maintenance_margin for own in self._instruments)
        # Other symbols' claims and margin calls need each position as it is on their bar.
        in_step = len(symbols) > 1 and (liquidates or graph.BEST_PRICE in by_adds)
        skips = not (in_step or graph.reads_account(*read))
        at_close = rules.sides[0].fills_at_close or graph.reads_account(*rules.roots)

        parts = zip(symbols, self._panel.places.values(), self._latest, self._columns, strict=True)
        for symbol, places, latest, (spreads, funding) in parts:
            symbol["bars"], symbol["places"] = len(places), places.ctypes.data
            symbol["offset"] = -1 if latest is not None else places[0]
            for name, values in (("latest", latest), ("spreads", spreads), ("funding", funding)):
                symbol[name] = 0 if values is None else values.ctypes.data
            symbol["skips"] = skips and (spreads is None or graph.UNIT_COST not in read)
            symbol["runs_ahead"] = not (rungs or at_close or liquidates or funding is not None)
        return symbols

    @cached_property
    def _days(self) -> Integers:
        """For `account.day_return`: at each bar, the last one of the day before."""
        roots, bars = self._rules.roots, len(self._panel)
        if not graph.reads_account(*roots):
            return np.zeros(bars, np.int64)
        return previous_day_ends(self._panel, Window(0, bars - 1), roots)


def _slots(compiled: Compiled) -> int:
    return compiled.plan.scalars.index(compiled.rules.max_positions)


def _latest_bars(places: Integers, bars: int) -> Integers | None:
    """A symbol's last bar before each of the account's, and after all. None if it has no hole."""
    if len(places) and places[-1] - places[0] == len(places) - 1:
        return None
    return np.searchsorted(places, np.arange(bars + 1)) - 1


def _on_clock(
    series: list[tuple[Floats, ...]], places: Collection[Integers], bars: int
) -> tuple[Floats, Floats]:
    """Each side's marks at the account's closes: a symbol with no bar keeps its last."""
    prices = [Prices(*each) for each in series]

    def carried(name: str) -> Floats:
        marks = np.zeros((len(prices), bars + _SPARE))
        for row, own, at in zip(marks, prices, places, strict=True):
            if len(at):
                row[at[0] : bars] = getattr(own, name).repeat(np.diff(at, append=bars))
        return marks

    long, same = carried("long_marks"), all(own.short_marks is own.long_marks for own in prices)
    return long, long if same else carried("short_marks")


def _new_state(compiled: Compiled, symbols: int, bars: int) -> _StateArrays:
    orders = symbols * max(1, compiled.plan.most_rungs) + 1
    return _StateArrays(
        np.empty(bars + _SPARE),
        np.zeros(symbols, POSITION),
        np.zeros(symbols, PROGRESS),
        np.tile(compiled.rungs.ravel(), symbols),
        compiled.levels[None].repeat(symbols, axis=0),
        np.zeros((symbols, STRETCH)),
        np.zeros((symbols, len(compiled.program.results)), np.int64),
        np.zeros(orders),
        np.zeros((5, orders), np.int64),
    )


@inlined
def _work(
    simple: bool,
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
    size, lists = 1 if simple else len(shared.symbols), own.lists.shape[1]
    prices, days = pointer(shared.prices, 0), pointer(shared.days, 0)
    own_traits = shared.traits
    if simple:
        own_traits = Traits(*own_traits[:6], False, False, False, False, own_traits.capital)
    market = Market(shared.symbols, size, prices, days, own_traits, simple)
    clear(space)
    left = 1 + LONGEST_CALL // (size * len(shared.days))
    while left > 0:
        start, end = take_rows(batch, min(left, LONGEST_RUN))
        if start >= end:
            return False
        left -= end - start
        for row in range(start, end):
            make_tables(code, cache, space, batch, chunk, row, chunk.size)
            for symbol in range(size):
                for slot in range(len(code.results)):
                    register = code.results[slot]
                    shift = code.shifts[symbol, register]
                    own.results[symbol, slot] = space.registers[register] + shift
            state = State(
                batch.accounts[row],
                space.last_trade[0],
                batch.progress[row],
                batch.tallies[row],
                pointer(batch.scalars, row * batch.scalars.shape[1]),
                pointer(own.equity, 0),
                own.positions,
                own.progresses,
                own.rungs,
                pointer(own.levels, 0),
                pointer(own.stretches, 0),
                pointer(own.results, 0),
                pointer(own.lists, 0),
                pointer(own.lists, lists),
                pointer(own.lists, 2 * lists),
                pointer(own.lists, 3 * lists),
                pointer(own.lists, 4 * lists),
                pointer(own.priorities, 0),
                own.levels.shape[2],
                own.results.shape[1],
            )
            simulate_account(Context(setup, market, state, log))
    return True


@kernel(interpreter.run, largest=True)
def _work_simply(given: Any) -> bool:
    return _work(True, *given)


@kernel(interpreter.run, largest=True)
def _work_fully(given: Any) -> bool:
    return _work(False, *given)
