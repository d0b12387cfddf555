"""The engine itself: it loads a strategy's code, and launches batches whose tables fit."""

from __future__ import annotations

import hashlib
import linecache
import sys
import threading
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton

from backtest.costs import Costs, accrual
from backtest.engines.compiler.plan import ExecutionPlan, plan
from backtest.engines.compiler.scalars import ScalarRows
from backtest.engines.torch.devices import OutOfMemoryError, attempt, find_device
from backtest.engines.torch.series import Variants
from backtest.engines.torch.tensors import Backend
from backtest.engines.triton import kernel
from backtest.engines.triton.codegen import generate
from backtest.engines.triton.tables import TableMaker, find_variants, table_bytes
from backtest.engines.triton.trading import LIMIT_ORDER, MARKET_ORDER, STOP_ORDER
from backtest.hardware.devices import DeviceError, WorkerSpec, first_line
from backtest.records import TALLY, TRADE_ENDS, Records, Replay
from backtest.window import Window
from features.graph.node import Node
from ohlcv.candles import PRICES, Candles, Floats
from strategy.rules import Rules

LARGEST_BATCH = 1 << 18  # about as many lanes as the largest cards hold at once

_INTERPRETER = threading.Lock()  # it patches Triton's own modules while it runs
_LOADING = threading.Lock()
_FUNCTIONS = ("start", "smooth", "flags", "order", "manage")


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
        self._bars = attempt(backend.device, lambda: backend.put(bars))
        make = partial(TableMaker, self._plan, candles, backend, spec.memory // 4)
        self._maker = attempt(backend.device, make)
        self._room = 3 * spec.memory // 4 - 2 * bars.nbytes

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        tallies, order = np.empty(len(population), TALLY), self._sharing_order(population)
        waiting = [order[at : at + LARGEST_BATCH] for at in range(0, len(order), LARGEST_BATCH)]
        while waiting:
            rows = waiting.pop()
            variants = self._variants(population[rows])
            needed = table_bytes(self._plan, variants, window.last + 1)
            needed += len(rows) * 8 * (len(self._plan.scalars) + len(variants) + len(kernel.SUMS))
            if needed > self._room and len(rows) > 1:
                waiting += np.array_split(rows, 2)
                continue
            try:
                tallies[rows] = self._launch(population[rows], variants, window, costs, 0).tally
            except OutOfMemoryError:
                if len(rows) == 1:
                    raise
                self._room = needed // 2  # for later calls too
                waiting.append(rows)
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        alone = individual[None]
        return self._launch(alone, self._variants(alone), window, costs, room=len(window))

    def _variants(self, population: Floats) -> dict[Node, Variants]:
        return find_variants(self._plan, self._rules.by_gene(population), len(population))

    def _sharing_order(self, population: Floats) -> np.ndarray:
        """By the tables with the most variants, so that a warp and a batch read few columns."""
        variants = sorted(
            self._variants(population).values(), key=lambda each: len(each.representatives)
        )
        return np.lexsort([np.zeros(len(population)), *(each.rows for each in variants[-3:])])

    def _launch(
        self,
        population: Floats,
        variants: dict[Node, Variants],
        window: Window,
        costs: Costs,
        room: int,
    ) -> Replay:
        """The tallies, and with `room` the trades of an individual that is alone."""
        count, put = len(population), self._backend.put
        remembered = np.zeros((len(self._plan.remembered), count))
        scalars = np.vstack([self._scalars.of(population, window, self._size).T, remembered])
        fees = costs.maker_fee, costs.taker_fee, costs.slippage
        rates = np.array([*fees, costs.rate(1), costs.rate(-1), costs.close_fills], np.float64)

        def work() -> Replay:
            genes = self._rules.by_gene(population)
            made = self._maker.make(genes, variants, window.last + 1, count)
            sums = self._bars.new_empty((len(kernel.SUMS), count))
            records = self._bars.new_empty((max(room, 1), len(TRADE_ENDS.names or ())))
            widths = made.tables.shape[1], made.summaries.shape[1]
            sizes = count, *widths, int(window.first), int(window.last), room
            inputs = self._bars, put(rates), put(np.ascontiguousarray(scalars)), *made
            self._simulate(count, *inputs, sums, records, *sizes, recording=room > 0)
            tallies = _as_records(sums.cpu().numpy(), kernel.SUMS, TALLY)
            rows = records[: int(tallies["trades"][0]) if room else 0].cpu().numpy()
            rows[np.isinf(rows)] = np.nan  # a stop or a target that the side does not have
            return Replay(tallies, _as_records(rows.T, TRADE_ENDS.names or (), TRADE_ENDS))

        return attempt(self._backend.device, work)

    def _simulate(self, count: int, *arguments: object, recording: bool) -> None:
        launch = kernel.simulate[(-(-count // kernel.LANES.value),)]
        try:
            with _INTERPRETER if is_interpreted() else nullcontext(), np.errstate(all="ignore"):
                launch(*arguments, recording=recording, **self._constants, **kernel.OPTIONS)
        except Exception as error:
            if self.device == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise
            # Triton builds its launcher with a C compiler, and has no one type for what fails.
            raise DeviceError(f"Triton could not run its kernel: {first_line(error)}") from error


def _as_records(rows: Floats, names: tuple[str, ...], dtype: np.dtype[np.void]) -> Records:
    records = np.empty(rows.shape[1], dtype)
    for name, row in zip(names, rows, strict=True):
        records[name] = row
    return records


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
