"""Decides which tables are kept, and where. The driver computes each when it is first needed.

A *variant* is a recipe's table for one value of its key. One that is not kept is computed in the
thread's own workspace, where it still serves the neighbouring individuals.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Mapping

import numpy as np

from backtest.numba_engine.driver import EMPTY, Store, Workspace
from backtest.numba_engine.interpreter import INSTRUCTION
from backtest.numba_engine.layout import COURSE, PADDING, blank_levels
from backtest.numba_engine.plan import Plan
from backtest.numba_engine.recipes import write_recipes
from features.calls import calls
from features.domain import Domain
from features.graph import walk
from ohlcv.candles import Candles, Floats, Integers

# A recipe with more variants is seldom asked for the same one twice, so none of them is kept.
MOST_VARIANTS = 20_000
# Fresh pages cost more than most indicators, and large allocations get huge pages where they can.
LARGEST_SLAB = 32 << 20


class Tables:
    """The tables of one plan on one series. Hold `lock` from `arrange` until the work is done."""

    def __init__(
        self, plan: Plan, candles: Candles, domains: Mapping[str, Domain], threads: int, memory: int
    ) -> None:
        program = write_recipes(plan)
        self.lock = threading.Lock()
        self._recipes, self._registers, self._size = (
            program.recipes,
            program.registers,
            len(candles),
        )
        self._variants = [math.prod(domains[g].size for g in r.node.genes) for r in program.recipes]
        scanned = set(walk(signals.scanned for signals in plan.signals))
        # Individuals are sorted by the last first: what is read at every bar, then the rarest.
        self._sorting = sorted(
            (place for place, count in enumerate(self._variants) if count <= MOST_VARIANTS),
            key=lambda place: (program.recipes[place].node in scanned, self._variants[place]),
        )

        room, each = memory // (8 * self._size), program.registers + 1
        self.threads = max(1, min(threads, room // each))
        self._levels = blank_levels([each.side for each in plan.signals], len(plan.remembered))
        self._workspaces: list[Workspace] = []
        self._arrays: list[Floats] = []  # whatever an address points into

        self._ids: list[dict[tuple[float, ...], int]] = [{} for _ in program.recipes]
        self._next_id = itertools.count()
        self._slots: dict[int, int] = {}  # of the variants that are kept, least recently used first
        self.given = {  # by place, the tables whose addresses the caller supplies
            place: recipe.node
            for place, recipe in enumerate(program.recipes)
            if not recipe.instructions
        }
        wanted = sum(int(count) for count in self._variants if count <= MOST_VARIANTS)
        self._capacity = min(wanted, max(0, room - self.threads * each))
        self._allocated = 0

        sources = np.zeros((len(program.recipes), len(program.recipes)), dtype=np.bool_)
        for place, recipe in enumerate(program.recipes):
            sources[place, list(recipe.sources)] = True
        self.store = Store(
            size=self._size,
            instructions=np.array(
                [i for r in program.recipes for i in r.instructions], INSTRUCTION
            ),
            starts=np.cumsum([0, *(len(r.instructions) for r in program.recipes)], dtype=np.int64),
            sources=sources,
            outputs=np.array(program.outputs, dtype=np.int64),
            addresses=np.zeros(self._capacity, dtype=np.int64),
            states=np.full(self._capacity, EMPTY, dtype=np.int64),
        )

    def workspace(self, thread: int) -> Workspace:
        while len(self._workspaces) <= thread:
            self._workspaces.append(
                Workspace(
                    own=self._allocate(self._registers),
                    held=np.full(len(self._recipes), -1, dtype=np.int64),
                    registers=np.zeros(self._registers, dtype=np.int64),
                    needed=np.zeros(len(self._recipes), dtype=np.bool_),
                    tables=np.zeros(len(self.store.outputs), dtype=np.int64),
                    flags=np.zeros(self._size + PADDING, dtype=np.uint8),
                    levels=self._levels.copy(),
                    course=np.zeros(COURSE),
                )
            )
        return self._workspaces[thread]

    def arrange(self, scalars: Floats) -> tuple[Integers, Integers, Integers]:
        """An order of the rows that puts alike ones together; and in that order, for each row and
        recipe, the id of its variant and the slot in which that is kept, or -1."""
        keys = [scalars[:, slot] for place in self._sorting for slot in self._recipes[place].key]
        order = np.lexsort(keys) if keys else np.arange(len(scalars))
        ids = np.empty((len(order), len(self._recipes)), dtype=np.int64)
        slots = np.full_like(ids, -1)
        newest = next(self._next_id)
        for place, recipe in enumerate(self._recipes):
            ids[:, place] = self._identify(place, scalars[:, list(recipe.key)][order])

        # A variant is worth its memory if an earlier call had it, or this one comes back to it.
        places = sorted(set(self._sorting) - set(self.given), key=self._variants.__getitem__)
        shared = ids[:, places]
        variants, where = np.unique(shared, return_inverse=True)
        returns = np.diff(shared, axis=0, prepend=-1) != 0
        visits = np.bincount(where.reshape(shared.shape)[returns], minlength=len(variants))
        worthy = (variants < newest) | (visits > 1) | (np.bincount(where.ravel()) == len(order))
        slots[:, places] = self._keep(variants, worthy, visits)[where].reshape(shared.shape)
        return order, ids, slots

    def _identify(self, place: int, keys: Floats) -> Integers:
        known = self._ids[place] if self._variants[place] <= MOST_VARIANTS else {}
        keys = np.ascontiguousarray(keys).view(np.int64)  # as bits, so that NaN equals itself
        starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
        ids = [known.setdefault(tuple(key), next(self._next_id)) for key in keys[starts].tolist()]
        return np.repeat(ids, np.diff(starts, append=len(keys)))

    def _keep(self, variants: Integers, worthy: np.ndarray, visits: Integers) -> Integers:
        """Each variant's slot. Room goes to the most visited, at the cost of those not in use."""
        kept = self._slots
        in_use = {v: kept.pop(v) for v in variants.tolist() if v in kept}
        by_visits = np.argsort(-visits, kind="stable")
        for variant in variants[by_visits][worthy[by_visits]].tolist():
            if variant in in_use:
                continue
            if (slot := len(kept) + len(in_use)) < self._capacity:
                self._provide(slot)
            elif kept:
                slot = kept.pop(next(iter(kept)))
            else:
                break
            in_use[variant] = slot
            self.store.states[slot] = EMPTY
        kept.update(in_use)
        return np.array([in_use.get(v, -1) for v in variants.tolist()], dtype=np.int64)

    def _provide(self, slot: int) -> None:
        if slot == self._allocated:  # slabs grow, so that a single backtest takes little
            rows = max(1, min(slot, LARGEST_SLAB // (8 * self._size), self._capacity - slot))
            self.store.addresses[slot : slot + rows] = self._allocate(rows)
            self._allocated += rows

    def _allocate(self, rows: int) -> Integers:
        self._arrays.append(slab := np.empty((rows, self._size + -self._size % 8)))
        return slab.ctypes.data + slab.strides[0] * np.arange(rows, dtype=np.int64)


_latest: dict[object, Tables] = {}
_latest_lock = threading.Lock()


def open_tables(
    plan: Plan, candles: Candles, domains: Mapping[str, Domain], threads: int, memory: int
) -> Tables:
    """Tables for an engine. The latest outlive it, so that a caller who scores one small
    population after another pays for each table once."""
    if any(call.custom for call in calls(plan.tables)):  # it may read a global that has changed
        return Tables(plan, candles, domains, threads, memory)
    key = plan, candles.fingerprint, tuple(domains.values()), threads, memory
    with _latest_lock:
        if key not in _latest:
            _latest.clear()
            _latest[key] = Tables(plan, candles, domains, threads, memory)
        return _latest[key]


def forget_tables() -> None:
    """Give back the memory of the tables that no engine holds."""
    with _latest_lock:
        _latest.clear()
