"""Decides which variants are kept, and where. The driver computes each when it is first needed.

One that is not kept is computed in the thread's own workspace, where it still serves the
neighbouring individuals.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from backtest.host import Host
from backtest.numba_engine.bits import WORD
from backtest.numba_engine.driver import EMPTY, READY, Code, Shelf, Workspace
from backtest.numba_engine.interpreter import INSTRUCTION, STRIP
from backtest.numba_engine.layout import COURSE
from backtest.numba_engine.probes import summary_size
from backtest.numba_engine.stages import Kind, Program
from backtest.numba_engine.variants import Numbering, sharing_order
from features.domain import Domain
from ohlcv.candles import Candles, Floats, Integers

LINE = 64  # bytes
KEEPING = 8  # about the cycles that a float in fresh memory costs, far more than one in the cache


class Tables:
    """One program's tables on `span` bars. Hold `lock` from `arrange` until the work is done."""

    def __init__(
        self, program: Program, genes: Sequence[Domain], span: int, threads: int, memory: int
    ) -> None:
        self.lock = threading.Lock()
        self.span = span
        stages = program.stages
        self._numbering = Numbering([stage.genes for stage in stages], genes)
        self._cycles = np.array([stage.cycles for stage in stages])
        floats = {
            Kind.GIVEN: 0,
            Kind.FLOATS: span,
            Kind.BITS: span // WORD + 1,
            Kind.SUMMARY: summary_size(span),
            Kind.SCALAR: STRIP,
        }
        sizes = np.array([-(-8 * floats[kind] // LINE) * LINE for kind in program.kinds])
        self._own = np.cumsum([0, *sizes], dtype=np.int64)
        self.code = _as_arrays(program, self._own)

        # For each variant: its bytes, and how often it must be asked for before keeping it pays.
        counts, total = self._numbering.counts, self._numbering.total
        each = np.array([sizes[stage.outputs].sum() for stage in stages], dtype=np.int64)
        self._bytes = np.repeat(each, counts)
        self._pays = np.repeat(1 + KEEPING * each / (8 * span * (self._cycles + 0.01)), counts)
        self._asked = np.zeros(total, dtype=np.int64)
        self.shelf = Shelf(np.zeros(total, dtype=np.int64), np.full(total, EMPTY, dtype=np.int64))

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
                    held=_unshared(len(self._cycles), np.int64),
                    needed=_unshared(len(self._cycles), np.int64),
                    tables=_unshared(len(self.code.results), np.int64),
                    course=_unshared(COURSE, np.float64),
                )
            )
        return self._workspaces[thread]

    def arrange(self, population: Floats) -> tuple[Integers, Integers]:
        """An order of the rows that puts alike ones together, and their variants in that order."""
        variants = self._numbering.number(population)
        others = population[:, self._numbering.unshared[:2]]
        order = sharing_order(variants, self._numbering.counts, self._cycles, others)
        variants = variants[order]
        arrivals = np.concatenate([variants[0], variants[1:][variants[1:] != variants[:-1]]])
        asked, visits = np.unique(arrivals[arrivals < len(self._asked)], return_counts=True)
        self._asked[asked] += visits
        self._keep(asked[self._asked[asked] >= self._pays[asked]])
        return order, variants

    def lacking(self, variants: Integers) -> np.ndarray:
        """Which of the variants may have to be computed."""
        ready = np.append(self.shelf.states == READY, False)
        return ~ready[np.minimum(variants, len(ready) - 1)]

    def turn_page(self) -> None:
        """Empty what is kept, for the next chunk."""
        self.shelf.states.fill(EMPTY)

    def forget(self) -> None:
        self._asked.fill(0)
        self._clear()

    def _clear(self) -> None:
        self.turn_page()
        self.shelf.addresses.fill(0)
        self._used = 0

    def _keep(self, worthy: Integers) -> None:
        """Find room for them, the most wanted first. A full arena is emptied and filled anew."""
        new = worthy[self.shelf.addresses[worthy] == 0]
        if self._used + self._bytes[new].sum() > self._room >= 2 * self._bytes[worthy].sum():
            self._clear()
            new = worthy
        new = new[np.argsort(self._pays[new] / self._asked[new])]
        ends = self._used + np.cumsum(self._bytes[new])
        if fitting := int(ends.searchsorted(self._room, side="right")):
            self._arena = self._arena or self._allocate(self._room)  # pages come as they are used
            self.shelf.addresses[new[:fitting]] = (self._arena + ends - self._bytes[new])[:fitting]
            self._used = int(ends[fitting - 1])

    def _allocate(self, size: int) -> int:
        self._arrays.append(block := np.empty(size + LINE, dtype=np.uint8))
        return int(block.ctypes.data + -block.ctypes.data % LINE)


def _unshared(count: int, dtype: type) -> np.ndarray:
    """An array on cache lines that no other thread writes to. It starts where a line does."""
    margin = 2 * LINE // 8
    padded: np.ndarray = np.zeros(count + 3 * margin, dtype)
    return padded[margin + -padded.ctypes.data % LINE // 8 :][:count]


def _as_arrays(program: Program, offsets: Integers) -> Code:
    stages = program.stages
    sources = [[not later.inputs.isdisjoint(each.outputs) for each in stages] for later in stages]
    return Code(
        instructions=np.array([i for stage in stages for i in stage.instructions], INSTRUCTION),
        starts=np.cumsum([0, *(len(stage.instructions) for stage in stages)], dtype=np.int64),
        outputs=np.array([(each.outputs.start, each.outputs.stop) for each in stages], np.int64),
        sources=np.array(sources, dtype=np.int64),
        wanted=np.array([bool({*s.outputs} & {*program.results}) for s in stages], np.int64),
        offsets=offsets,
        moves=np.array([-(kind is not Kind.SCALAR) for kind in program.kinds], dtype=np.int64),
        results=np.array(program.results, dtype=np.int64),
        sparse=sum(program.kinds[place] in (Kind.FLOATS, Kind.GIVEN) for place in program.results),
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
