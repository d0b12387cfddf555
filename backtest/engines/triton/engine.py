"""The engine itself: it loads a strategy's code, and launches batches whose tables fit."""

from __future__ import annotations

import hashlib
import linecache
import sys
import threading
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
import triton
from numpy.lib.recfunctions import unstructured_to_structured

from backtest.costs import Costs, accrual
from backtest.engines.compiler.plan import ExecutionPlan, plan
from backtest.engines.compiler.scalars import ScalarRows
from backtest.engines.torch.devices import OutOfMemoryError, attempt, find_device
from backtest.engines.torch.tensors import Backend
from backtest.engines.triton import kernel
from backtest.engines.triton.codegen import generate
from backtest.engines.triton.tables import TableStore, Wanted
from backtest.engines.triton.trading import LIMIT_ORDER, MARKET_ORDER, STOP_ORDER
from backtest.hardware.devices import DeviceError, WorkerSpec, first_line
from backtest.records import TALLY, TRADE_ENDS, Records, Replay
from backtest.window import Window
from features.graph.node import Node
from ohlcv.candles import PRICES, Candles, Floats, Integers
from strategy.rules import Rules

LARGEST_BATCH = 1 << 18  # about as many lanes as the largest cards hold at once

_SUMS, _ENDS = len(TALLY.names or ()), len(TRADE_ENDS.names or ())

# One engine may free another's tables, and the interpreter patches Triton's own modules.
_WORKING = threading.Lock()
_LOADING = threading.Lock()
# Each series keeps its tables, until one of them runs out of memory.
_STORES: WeakSet[TableStore] = WeakSet()
_FUNCTIONS = ("start", "fetch", "smooth", "flags", "order", "manage")


class TritonEngine:
    """One strategy on one series. A batch is at least one individual, whatever the memory."""

    name = "triton"

    def __init__(self, rules: Rules, candles: Candles, spec: WorkerSpec) -> None:
        self._rules, self._size, self.device = rules, len(candles), spec.device
        self._plan = plan(rules.sides, fused=True)
        self._constants = constants_for(self._plan)
        self._scalars = ScalarRows(rules, self._plan.scalars)
        self._backend = backend = Backend(find_device(spec.device, spec.visible), torch.float64)
        bars = np.column_stack([*(candles.columns[name] for name in PRICES), *accrual(candles)])
        if candles.halted is not None:
            bars[candles.halted, :3] = np.nan  # which reaches no level and fills no order
        self._bars = attempt(backend.device, lambda: backend.put(np.vstack([bars, bars[-1]])))
        store = partial(TableStore, rules, self._plan, candles, backend, spec.memory - bars.nbytes)
        self._tables = attempt(backend.device, store)
        self._largest_batch = LARGEST_BATCH
        _STORES.add(self._tables)

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        with _WORKING:
            return self._score(population, window, costs)

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        with _WORKING:
            return self._replay(individual, window, costs)

    def _score(self, population: Floats, window: Window, costs: Costs) -> Records:
        tallies = np.empty((len(population), _SUMS))
        waiting = [self._sharing_order(population)] if len(population) else []
        while waiting:
            batch = population.take(rows := waiting.pop(), axis=0)
            wanted = self._tables.wanted(batch)
            fits = self._tables.width(wanted) <= self._tables.limit
            if len(rows) > (self._largest_batch if fits else 1):
                waiting += np.array_split(rows, 2)
                continue
            try:
                tallies[rows] = self._launch(batch, wanted, window, costs, 0)[0]
            except OutOfMemoryError:
                others = any(each.holds_any for each in _STORES if each is not self._tables)
                for store in _STORES:
                    attempt(self._backend.device, store.release)
                if not others and len(rows) == 1:
                    raise
                if not others:  # for later calls too
                    self._tables.limit = self._tables.width(wanted)
                    self._largest_batch = (len(rows) + 1) // 2
                waiting.append(rows)
        return tallies.view(TALLY)[:, 0]

    def _replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        alone = individual[None]
        sums, rows = self._launch(alone, self._tables.wanted(alone), window, costs, len(window))
        tally = sums.view(TALLY)[:, 0]
        rows = rows[: int(tally["trades"][0])]
        rows[np.isinf(rows)] = np.nan  # a stop or a target that the side does not have
        return Replay(tally, unstructured_to_structured(rows, TRADE_ENDS))

    def _sharing_order(self, population: Floats) -> Integers:
        """Along a Z-order curve through the genes of the signals.

        The lanes of a warp then tend to trade on the same bars, and to read neighbouring columns.
        """
        genes, keys = self._rules.by_gene(population), np.zeros(len(population), np.uint16)
        names = list(dict.fromkeys(name for flag in self._plan.flags for name in flag.genes))[:8]
        bits = 16 // max(len(names), 2)
        levels = np.arange(1 << bits)
        spaced = sum((levels >> bit & 1) << bit * len(names) for bit in range(bits))
        for place, name in enumerate(names):
            values = genes[name] - genes[name].min(initial=np.inf)
            level = values * (levels[-1] / (values.max(initial=0) or 1))
            keys |= np.array(spaced << place, np.uint16)[level.astype(np.intp)]
        return keys.argsort(kind="stable")

    def _launch(
        self, batch: Floats, wanted: dict[Node, Wanted], window: Window, costs: Costs, room: int
    ) -> tuple[Floats, Floats]:
        """The tallies, and with `room` the trades of an individual that is alone, as floats."""
        count, put, empty = len(batch), self._backend.put, self._bars.new_empty
        scalars = self._scalars.of(batch, window, self._size)
        fees = costs.maker_fee, costs.taker_fee, costs.slippage
        rates = np.array([*fees, costs.rate(1), costs.rate(-1), costs.close_fills], np.float64)

        def work() -> tuple[Floats, Floats]:
            columns, tables = self._tables.columns(wanted, count), self._tables.matrix
            notes = self._bars.new_zeros((max(len(self._plan.remembered), 1), count))
            tallies, records = empty((count, _SUMS)), empty((max(room, 1), _ENDS))
            inputs = self._bars, put(rates), put(scalars), columns, tables, notes
            sizes = count, scalars.shape[1], tables.shape[1], int(window.first), int(window.last)
            self._simulate(count, *inputs, tallies, records, *sizes, room, recording=room > 0)
            return tallies.cpu().numpy(), records.cpu().numpy() if room else np.empty(0)

        return attempt(self._backend.device, work)

    def _simulate(self, count: int, *arguments: object, recording: bool) -> None:
        launch = kernel.simulate[(-(-count // kernel.LANES.value),)]
        try:
            with np.errstate(all="ignore"):
                launch(*arguments, recording=recording, **self._constants, **kernel.OPTIONS)
        except Exception as error:
            if self.device == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise
            # Triton builds its launcher with a C compiler, and has no one type for what fails.
            raise DeviceError(f"Triton could not run its kernel: {first_line(error)}") from error


def is_interpreted() -> bool:
    """Whether kernels run in NumPy, as TRITON_INTERPRET=1 asks. It is for tests, and very slow."""
    return not isinstance(kernel.simulate, triton.JITFunction)


def constants_for(plan: ExecutionPlan) -> dict[str, Any]:
    """The arguments of `kernel.simulate` that it is compiled for."""
    source = generate(plan)
    module, sides = _load(source), [signals.side for signals in plan.signals]
    kinds = {
        side.direction: STOP_ORDER if side.enter_stop else LIMIT_ORDER
        for side in sides
        if side.order_price
    }
    return {
        **{name: getattr(module, name) for name in _FUNCTIONS},
        "smooths": "smooth_one(" in source,
        "managed": any(side.managing for side in sides),
        "long_kind": kinds.get(1, MARKET_ORDER).value,
        "short_kind": kinds.get(-1, MARKET_ORDER).value,
    }


def _load(source: str) -> ModuleType:
    """Triton reads a function's source back, and keeps its own cache, so no file is needed."""
    name = "evobt_triton_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    with _LOADING:
        if name not in sys.modules:
            module, path = ModuleType(name), f"<{name}>"
            linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            sys.modules[name] = module
        return sys.modules[name]
