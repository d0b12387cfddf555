"""The engine itself: its device, its batches, and the steps in order."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import TypeVar, TypeVarTuple

import numpy as np
import torch

from backtest.costs import Accrual, Costs, accrual
from backtest.engines.compiler.scalars import ScalarRows
from backtest.engines.numpy_series import Host
from backtest.engines.torch.devices import OutOfMemoryError, attempt, find_device
from backtest.engines.torch.equity import Account, mark_equity, tally
from backtest.engines.torch.exits import after_halts, find_exits
from backtest.engines.torch.fills import Accrued, Market
from backtest.engines.torch.managed_exits import ManagedSide, chain_managed
from backtest.engines.torch.series import Batch, Schedule
from backtest.engines.torch.shared import Shared
from backtest.engines.torch.signals import EntryConditions, find_signals, whole_series
from backtest.engines.torch.tensors import Backend
from backtest.engines.torch.trades import Trades, chain
from backtest.hardware.devices import WorkerSpec
from backtest.records import TALLY, TRADE_ENDS, Records, Replay
from backtest.window import Window
from features.graph.node import WINDOWS, walk
from ohlcv.candles import Candles, Floats, Integers
from strategy.rules import Rules

# Bytes for each bar of each individual besides the graph's series, when every bar is a trade.
_WORKSPACE = 320
# What a strategy needs on top of that if it declares these.
_MORE_WORKSPACE = {"enter_stop": 64, "enter_limit": 64, "size": 32, "cooldown": 16}
_MANAGED_WORKSPACE = 96
# On a CPU, a larger batch only falls out of the cache.
_CPU_CELLS = 1 << 20
# This fills any GPU, and keeps every tensor within the 32-bit indices that some kernels have.
_GPU_CELLS = 1 << 28

_THREAD_COUNT = threading.Lock()

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class TorchEngine:
    """One strategy on one series. A batch is at least one individual, whatever the memory."""

    name = "torch"

    def __init__(
        self, rules: Rules, candles: Candles, spec: WorkerSpec, shared: Shared | None = None
    ) -> None:
        self._rules, self._candles, self._threads = rules, candles, spec.threads
        self._host, self._checks = Host(candles), ScalarRows(rules, ())
        self._entries = [EntryConditions.of(side.enter) for side in rules.sides]
        dtype, memory = getattr(torch, spec.precision), spec.memory
        self._backend = Backend(find_device(spec.device, spec.visible), dtype)
        try:
            self._shared = self._attempt(self._share, shared, memory // 4)
        except OutOfMemoryError:
            self._shared = self._attempt(self._share, shared, 0)
        self.device = self._shared.close.device.type
        self._schedule = Schedule.of(
            whole_series(rules.sides, self._entries), self._shared.features.series
        )
        held = self._schedule.peak + Schedule.of(rules.roots, self._shared.features.series).peak
        cells = (memory - self._shared.nbytes) // (held * dtype.itemsize + _workspace(rules))
        self._cells: int = min(cells, _CPU_CELLS if self.device == "cpu" else _GPU_CELLS)

    def batch_size(self, window: Window) -> int:
        """How many individuals are scored at once."""
        return max(1, self._cells // (window.last + 1))

    def export_shared(self) -> Shared:
        """The shared features as host arrays. The engine then frees its device for good."""
        try:
            return self._attempt(Shared.on_host, self._shared)
        finally:
            self._attempt(delattr, self, "_shared")

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        self._checks.of(population, window, len(self._candles))
        tallies = np.empty(len(population), TALLY)
        waiting = self._sharing_order(population)
        while len(rows := waiting[: self.batch_size(window)]):
            try:
                tallies[rows] = self._attempt(self._score, population[rows], window, costs)
            except OutOfMemoryError:
                if len(rows) == 1:
                    raise
                self._cells = len(rows) // 2 * (window.last + 1)  # for later calls too
            else:
                waiting = waiting[len(rows) :]
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        self._checks.of(individual[None], window, len(self._candles))
        return self._attempt(self._replay, individual, window, costs)

    def _share(self, sent: Shared | None, table_memory: int) -> Shared:
        if sent and sent.suits(self._backend):
            return sent.on_device(self._backend, table_memory)
        return Shared.build(self._rules, self._candles, self._backend, table_memory)

    def _score(self, population: Floats, window: Window, costs: Costs) -> Records:
        return _tallies(self._run(population, window, costs), len(population))

    def _replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        account = self._run(individual[None], window, costs)
        trades = _trade_records(account, costs)
        return Replay(_tallies(account, 1), trades)

    def _run(self, population: Floats, window: Window, costs: Costs) -> Account | None:
        """A batch's account, or None if nobody trades."""
        if not (taken := self._trades(population, window, costs)):
            return None
        accrued = Accrued(*map(self._backend.put, self._accrual)) if costs.has_rates else None
        market = Market(self._shared.open, self._shared.close, costs, accrued)
        return mark_equity(*taken, market, window)

    @cached_property
    def _accrual(self) -> Accrual:
        return accrual(self._candles)

    def _trades(
        self, population: Floats, window: Window, costs: Costs
    ) -> tuple[Trades, torch.Tensor] | None:
        rules, shared, size, bars = self._rules, self._shared, len(population), window.last + 1
        genes = rules.by_gene(np.asfortranarray(population, dtype=np.float64))
        roots = [*rules.roots, *(side.flat_exit for side in rules.sides if side.flat_exit)]
        batch = Batch(shared.features, roots, genes, size, bars, self._host)
        batch.compute(self._schedule)
        found = find_signals(batch, rules.sides, self._entries, shared.sides, window)
        who = torch.cat([signals.who for signals in found])
        if not len(who):
            return None
        sides = list(zip(rules.sides, shared.sides, found, strict=True))
        possible = Trades.join([find_exits(batch, *side, window, costs) for side in sides])
        offsets = list(accumulate((len(each.who) for each in found), initial=0))
        managed = [
            ManagedSide(batch, *side, window, costs.slippage, offset)
            for side, offset in zip(sides, offsets, strict=False)
            if side[0].managing
        ]
        del batch, found, sides

        def link(trades: Trades) -> tuple[torch.Tensor, torch.Tensor]:
            return chain(who, after_halts(trades, shared, window.last), size, bars)

        chosen, taken = chain_managed(link, possible, managed) if managed else link(possible)
        del managed
        return after_halts(possible.at(chosen), shared, window.last), taken

    def _sharing_order(self, population: Floats) -> Integers:
        """An order in which a batch shares most: by the genes that the most windows depend on.

        A gene of a window's source comes first, since the tables over that are then shared too.
        """
        windows = [node for node in walk(self._rules.roots) if node.op in WINDOWS]
        uses = Counter(name for node in windows for name in node.genes)
        tables = Counter(name for node in windows for name in node.args[0].genes)
        genes = self._rules.by_gene(population)
        keys = [genes[name] for name in sorted(uses, key=lambda name: (tables[name], uses[name]))]
        return np.lexsort(keys) if keys else np.arange(len(population))

    def _attempt(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        with _thread_count(self._threads):
            return attempt(self._backend.device, lambda: work(*arguments))


@contextmanager
def _thread_count(threads: int) -> Iterator[None]:
    """The count belongs to the process, so engines that change it take turns, and put it back."""
    with _THREAD_COUNT:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def _workspace(rules: Rules) -> int:
    declared = {name for side in rules.sides for name in side.nodes}
    managed = any(side.managing for side in rules.sides)
    more = sum(_MORE_WORKSPACE.get(name, 0) for name in declared)
    return _WORKSPACE + more + managed * _MANAGED_WORKSPACE


def _tallies(account: Account | None, size: int) -> Records:
    tallies = np.zeros(size, TALLY)
    tallies["equity"] = 1
    if account:
        _fetch(tally(account), tallies)
    return tallies


def _trade_records(account: Account | None, costs: Costs) -> Records:
    """The first individual's trades."""
    if not account:
        return np.zeros(0, TRADE_ENDS)
    columns = {
        **account.trades._asdict(),
        **account.fills._asdict(),
        "equity_before": account.settled[:, :-1],
        "equity_after": account.settled[:, 1:],
    }
    records = np.zeros(int(account.taken[0].sum()), TRADE_ENDS)
    records["size"], records["entry_fee"], records["exit_fee"] = 1, costs.taker_fee, costs.taker_fee
    names = [name for name in TRADE_ENDS.names or () if columns.get(name) is not None]
    _fetch({name: columns[name][0, : len(records)] for name in names}, records)
    return records


def _fetch(columns: dict[str, torch.Tensor], records: Records) -> None:
    """Copy columns to the host, in one transfer for each type."""
    for dtype in {column.dtype for column in columns.values()}:
        names = [name for name, column in columns.items() if column.dtype == dtype]
        block = torch.stack([columns[name] for name in names]).cpu().numpy()
        for name, values in zip(names, block, strict=True):
            records[name] = values
