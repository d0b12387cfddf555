"""Decides which variants are kept, and where. The driver computes each when it is first needed.

A *variant* is a stage's results for one value of each of its genes. One that is not kept is
computed in the thread's own workspace, where it still serves the neighbouring individuals. So the
population is put in an order in which neighbours share most.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from backtest.broker.state import LAST_TRADE
from backtest.engines.numba.bitset import WORD
from backtest.engines.numba.driver import EMPTY, READY, Code, TableCache, Workspace
from backtest.engines.numba.layout import STRETCH
from backtest.engines.numba.series.interpreter import INSTRUCTION, STRIP
from backtest.engines.numba.series.probes import summary_size
from backtest.engines.numba.series.program import MOST_VARIANTS, Genes, Kind, Program
from backtest.engines.numpy_series import Host
from features.genes.domain import Domain
from ohlcv.candles import Candles, Floats, Integers

LINE = 64  # bytes
KEEPING = 8  # about the cycles that a float in fresh memory costs, far more than one in the cache
PROBING = 100  # as cycles a bar, enough to put a probed stage first in the order
FADING = 0.9  # what is left of a variant's heat after each call


class Tables:
    """One program's tables. Hold `lock` from `arrange` until the work is done.

    `lengths` are the bars of a chunk, or those of each symbol of a portfolio. A table then has all
    the symbols end to end, and those that never warm up are left unwritten.
    """

    def __init__(
        self,
        program: Program,
        genes: Sequence[Domain],
        lengths: Sequence[int],
        warmup: int,
        threads: int,
        memory: int,
    ) -> None:
        self.lock = threading.Lock()
        self.span = span = sum(lengths)
        stages = program.stages
        self._numbering = Numbering([stage.genes for stage in stages], genes)
        self._cycles = np.array([stage.cycles for stage in stages])
        # Probes read a table all over, which is quick only while it stays in the processor's cache.
        self._sharing = self._cycles + PROBING * np.array([stage.probed for stage in stages])
        sizes, shifts = _lay_out(program, np.array(lengths))
        self._own = np.cumsum([0, *sizes], dtype=np.int64)
        computed = np.array([length * (length > warmup) for length in lengths])
        self.code = _as_arrays(program, self._own, computed, shifts)

        # For each variant: its bytes, and how often it must be asked for before keeping it pays.
        counts, total = self._numbering.counts, self._numbering.total
        each = np.array([sizes[stage.outputs].sum() for stage in stages], dtype=np.int64)
        self._bytes = np.repeat(each, counts)
        self._pays = np.repeat(1 + KEEPING * each / (8 * span * (self._cycles + 0.01)), counts)
        self._asked = np.zeros(total, dtype=np.int64)
        # The cycles that keeping it would lately have saved, for each of its bytes.
        self._saves, self._heat = np.repeat(self._cycles / each.clip(1), counts), np.zeros(total)
        self.cache = TableCache(
            np.zeros(total, dtype=np.int64), np.full(total, EMPTY, dtype=np.int64)
        )

        self.threads = max(1, min(threads, memory // max(1, int(self._own[-1]))))
        self._room = min(max(0, memory - self.threads * int(self._own[-1])), int(each @ counts))
        self._workspaces: list[Workspace] = []
        self._arrays: list[np.ndarray] = []  # whatever an address points into
        self._arena = self._used = 0

    def workspace(self, thread: int) -> Workspace:
        while len(self._workspaces) <= thread:
            self._workspaces.append(
                Workspace(
                    own=self._allocate(self._own[-1]) + self._own[:-1],
                    registers=_unshared(len(self._own), np.int64),
                    shifted=_unshared(len(self._own), np.int64),
                    held=_unshared(len(self._cycles), np.int64),
                    needed=_unshared(len(self._cycles), np.int64),
                    tables=_unshared(len(self.code.results), np.int64),
                    stretch=_unshared(STRETCH, np.float64),
                    last_trade=_unshared(1, LAST_TRADE),
                )
            )
        return self._workspaces[thread]

    def arrange(self, population: Floats) -> tuple[Integers, Integers]:
        """An order of the rows that puts alike ones together, and their variants in that order."""
        variants = self._numbering.number(population)
        others = population[:, self._numbering.unshared[:2]]
        order = sharing_order(variants, self._numbering.counts, self._sharing, others)
        variants = variants[order]
        arrivals = np.concatenate([variants[0], variants[1:][variants[1:] != variants[:-1]]])
        asked, visits = np.unique(arrivals[arrivals < len(self._asked)], return_counts=True)
        self._asked[asked] += visits
        self._heat *= FADING
        self._heat[asked] += visits * self._saves[asked]
        self._keep(asked[self._asked[asked] >= self._pays[asked]])
        return order, variants

    def lacking(self, variants: Integers) -> np.ndarray:
        """Which of the variants may have to be computed."""
        ready = np.append(self.cache.states == READY, False)
        return ~ready[np.minimum(variants, len(ready) - 1)]

    def next_chunk(self) -> None:
        """Empty what is kept, for the next chunk."""
        self.cache.states.fill(EMPTY)

    def forget(self) -> None:
        self._asked.fill(0)
        self._heat.fill(0)
        self.next_chunk()
        self.cache.addresses.fill(0)
        self._used = 0

    def _keep(self, worthy: Integers) -> None:
        """Find room for them, the most wanted first."""
        new = worthy[self.cache.addresses[worthy] == 0]
        if not len(new):
            return
        new = new[np.argsort(-self._heat[new])]
        ends = self._used + np.cumsum(self._bytes[new])
        if fitting := int(ends.searchsorted(self._room, side="right")):
            self._arena = self._arena or self._allocate(self._room)  # pages come as they are used
            self.cache.addresses[new[:fitting]] = (self._arena + ends - self._bytes[new])[:fitting]
            self._used = int(ends[fitting - 1])
        if fitting < len(new):
            self._replace(new[fitting:])

    def _replace(self, new: Integers) -> None:
        """Each takes the place of a variant of its own size that is far less wanted."""
        addresses, heat = self.cache.addresses, self._heat
        kept = np.flatnonzero(addresses)
        kept = kept[np.argsort(heat[kept])]
        for size in set(self._bytes[new].tolist()):
            coming, going = new[self._bytes[new] == size], kept[self._bytes[kept] == size]
            coming, going = coming[: len(going)], going[: len(coming)]
            better = heat[coming] > 1.5 * heat[going]
            coming, going = coming[better], going[better]
            addresses[coming], addresses[going] = addresses[going], 0
            self.cache.states[going] = EMPTY

    def _allocate(self, size: int) -> int:
        self._arrays.append(block := np.empty(size + LINE, dtype=np.uint8))
        return int(block.ctypes.data + -block.ctypes.data % LINE)


def _unshared(count: int, dtype: DTypeLike) -> np.ndarray:
    """An array on cache lines that no other thread writes to. It starts where a line does."""
    margin = 2 * LINE // 8
    padded: np.ndarray = np.zeros(count + 3 * margin, dtype)
    return padded[margin + -padded.ctypes.data % LINE // 8 :][:count]


def _lay_out(program: Program, lengths: Integers) -> tuple[Integers, Integers]:
    """The bytes of each register, and for each symbol where its part of each register begins."""
    floats = {
        Kind.GIVEN: lengths,
        Kind.FLOATS: lengths,
        Kind.BITS: lengths // WORD + 1,
        Kind.BUCKETS: (lengths // WORD + 1) * WORD // 8,
        Kind.SUMMARY: np.array([summary_size(length) for length in lengths.tolist()]),
        Kind.SCALAR: np.full(len(lengths), STRIP),
    }
    parts = 8 * np.column_stack([floats[kind] for kind in program.kinds])
    given = np.array([kind is Kind.GIVEN for kind in program.kinds])
    parts = np.where(given, parts, -(-parts // LINE) * LINE)
    outputs = np.isin(np.arange(len(given)), [r for stage in program.stages for r in stage.outputs])
    # The symbols take turns in the other registers, which then stay in the processor's cache.
    sizes = np.where(outputs, parts.sum(axis=0), parts.max(axis=0)) * ~given
    return sizes, (parts.cumsum(axis=0) - parts) * (outputs | given)


def _as_arrays(program: Program, offsets: Integers, lengths: Integers, shifts: Integers) -> Code:
    stages = program.stages
    sources = [[not later.inputs.isdisjoint(each.outputs) for each in stages] for later in stages]
    return Code(
        instructions=np.array([i for stage in stages for i in stage.instructions], INSTRUCTION),
        starts=np.cumsum([0, *(len(stage.instructions) for stage in stages)], dtype=np.int64),
        outputs=np.array([(each.outputs.start, each.outputs.stop) for each in stages], np.int64),
        sources=np.array(sources, dtype=np.int64),
        wanted=np.array([bool({*s.outputs} & {*program.results}) for s in stages], np.int64),
        offsets=offsets,
        lengths=lengths,
        shifts=np.ascontiguousarray(shifts),
        moves=np.array([-(kind is not Kind.SCALAR) for kind in program.kinds], dtype=np.int64),
        results=np.array(program.results, dtype=np.int64),
        sparse=program.fetched,
    )


@dataclass
class Kept:
    """What the engines of one strategy and series have computed."""

    candles: Candles
    host: Host
    tables: dict[bool, Tables] = field(default_factory=dict)  # by whether their plan confirms


_latest: dict[object, Kept] = {}
_latest_lock = threading.Lock()


def keep_latest(key: object, fresh: Kept) -> Kept:
    """The latest tables outlive their engine, so that a caller who scores one small population
    after another pays for each once."""
    with _latest_lock:
        if key not in _latest:
            _latest.clear()
        kept = _latest.setdefault(key, fresh)
        if kept.candles is not fresh.candles:
            # A host reads its own arrays, which an earlier caller may have changed since.
            kept = _latest[key] = replace(fresh, tables=kept.tables)
        return kept


def forget_tables(*, keep_memory: bool = False) -> None:
    """Drop the tables that outlived their engine, or with `keep_memory` only what they hold."""
    with _latest_lock:
        for kept in _latest.values():
            kept.host.forget()
            for tables in kept.tables.values():
                with tables.lock:
                    tables.forget()
        if not keep_memory:
            _latest.clear()


class Numbering:
    """Numbers below `total` mean the same in every call. Those from it on belong to one row."""

    def __init__(self, sets: Sequence[Genes], genes: Sequence[Domain]) -> None:
        grids = {
            column: gene.spread(MOST_VARIANTS)
            for column, gene in enumerate(genes)
            if gene.size == 1 or any(gene.name in (names or ()) for names in sets)
        }
        # The columns of the genes that tell no variants apart, those with the fewest values first.
        rest = (column for column in range(len(genes)) if column not in grids)
        self.unshared = sorted(rest, key=lambda column: genes[column].size)
        weights = np.zeros((len(genes), len(sets)), dtype=np.int64)
        self.counts = np.zeros(len(sets), dtype=np.int64)
        for place, names in enumerate(sets):
            columns = [column for column, gene in enumerate(genes) if gene.name in (names or ())]
            sizes = [len(grids[column]) for column in columns]
            weights[columns, place] = [math.prod(sizes[:i]) for i in range(len(sizes))]
            self.counts[place] = 0 if names is None else math.prod(sizes)
        self._columns = np.array(list(grids), np.int64)
        self._weights = weights[self._columns]
        # The grids end to end. In one of consecutive numbers, a value's place needs no search.
        self._values = np.concatenate([[], *grids.values()])
        lengths = np.array([len(grid) for grid in grids.values()], np.int64)
        self._firsts, self._lasts = lengths.cumsum() - lengths, lengths - 1.0
        self._lows = self._values[self._firsts]
        self._uneven = [(at, g) for at, g in enumerate(grids.values()) if (np.diff(g) != 1).any()]
        self._starts = np.cumsum(self.counts) - self.counts
        self.total = int(self.counts.sum())

    def number(self, population: Floats) -> Integers:
        """For each row and each set of genes, the number of its variant."""
        values = population.take(self._columns, axis=1)
        steps = np.fmin(np.fmax(values - self._lows, 0), self._lasts).astype(np.int64)
        for place, grid in self._uneven:
            steps[:, place] = grid[:-1].searchsorted(values[:, place])
        off_grid = self._values.take(steps + self._firsts) != values
        shared = steps @ self._weights + self._starts
        private = self.total + np.arange(shared.size).reshape(shared.shape)
        alone = off_grid.any(axis=1, keepdims=True) | (self.counts == 0)
        numbers: Integers = np.where(alone, private, shared)
        return numbers


def sharing_order(variants: Integers, counts: Integers, cycles: Floats, others: Floats) -> Integers:
    """The rows sorted first by the stage that would cost most to keep, among those that recur.

    Columns of `others` break the ties. Neighbours then trade alike, and the processor guesses more
    of their branches.
    """
    worth = np.where(counts <= len(variants), counts * cycles, 0)
    leading = [place for place in np.argsort(-worth)[:3].tolist() if counts[place] > 1]
    key = np.zeros(len(variants), dtype=np.int64)
    for place in leading:
        key = key << 21 | variants[:, place] & (1 << 21) - 1
    return np.lexsort([*others.T[::-1], key])
