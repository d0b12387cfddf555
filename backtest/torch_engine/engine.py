"""The engine itself: its device, its batches, and the steps in order."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from backtest.costs import Costs
from backtest.records import TALLY, TRADE, Records, Replay
from backtest.torch_engine.chain import chain
from backtest.torch_engine.equity import Account, mark_equity, tally
from backtest.torch_engine.exits import Trades, find_exits
from backtest.torch_engine.series import Batch, Plan
from backtest.torch_engine.shared import Shared
from backtest.torch_engine.signals import find_candidates, whole_series
from backtest.torch_engine.tensors import Place
from backtest.window import Window
from features.graph import WINDOWS, walk
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.errors import InputError
from strategy.rules import Rules

# Bytes for each bar of each individual besides the graph's series, when every bar is a trade.
_WORKSPACE = 320
# On a CPU, a larger batch only falls out of the cache.
_CPU_CELLS = 1 << 20

_THREAD_COUNT = threading.Lock()


class TorchEngine:
    """One strategy on one series. A batch is never less than one individual, whatever `memory`."""

    name = "torch"

    def __init__(
        self,
        rules: Rules,
        candles: Candles,
        *,
        device: str,
        threads: int | None,
        memory: int,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.device = device
        self._rules, self._threads = rules, threads
        widest = torch.float32 if device == "mps" else torch.float64
        self._place = Place(_find_device(device), dtype or widest)
        with self._running():
            self._shared = Shared.build(rules, candles, self._place, table_memory=memory // 4)
        self._plan = Plan.of(whole_series(rules), self._shared.features.series)
        self._memory = memory - self._shared.nbytes
        self._held = self._plan.peak + Plan.of(rules.roots, self._shared.features.series).peak

    def batch_size(self, window: Window) -> int:
        """How many individuals are scored at once."""
        cells = self._memory // (self._held * self._place.dtype.itemsize + _WORKSPACE)
        if self._place.device.type == "cpu":
            cells = min(cells, _CPU_CELLS)
        return max(1, cells // (window.last + 1))

    def score(self, population: Floats, window: Window, costs: Costs) -> Records:
        tallies = np.empty(len(population), TALLY)
        order, size = self._alike_together(population), self.batch_size(window)
        with self._running():
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                tallies[rows] = _tallies(self._run(population[rows], window, costs), len(rows))
        return tallies

    def replay(self, individual: Floats, window: Window, costs: Costs) -> Replay:
        with self._running():
            account = self._run(individual[None], window, costs)
            return Replay(_tallies(account, 1), _trade_records(account))

    def _run(self, population: Floats, window: Window, costs: Costs) -> Account | None:
        """A batch's account, or None if nobody trades."""
        taken = self._trades(population, window)
        return mark_equity(*taken, self._shared, window, costs) if taken else None

    def _trades(self, population: Floats, window: Window) -> tuple[Trades, torch.Tensor] | None:
        rules, shared, size = self._rules, self._shared, len(population)
        genes = rules.by_gene(np.asfortranarray(population, dtype=np.float64))
        batch = Batch(shared.features, rules.roots, genes, size, window.last + 1)
        batch.compute(self._plan)
        found = find_candidates(batch, rules.sides, shared.sides, window)
        who = torch.cat([candidates.who for candidates in found])
        if not len(who):
            return None
        sides = zip(rules.sides, shared.sides, found, strict=True)
        ends = [find_exits(batch, *side, window) for side in sides]
        candidates = Trades(*map(torch.cat, zip(*ends, strict=True)))
        del batch, found, sides, ends
        return chain(who, candidates, size, window.last + 1)

    def _alike_together(self, population: Floats) -> Integers:
        """An order in which a batch shares most: by the genes that the most windows depend on."""
        windows = [node for node in walk(self._rules.roots) if node.op in WINDOWS]
        uses = Counter(name for node in windows for name in node.genes)
        genes = self._rules.by_gene(population)
        keys = [genes[name] for name, _ in reversed(uses.most_common())]
        return np.lexsort(keys) if keys else np.arange(len(population))

    @contextmanager
    def _running(self) -> Iterator[None]:
        with torch.inference_mode(), _thread_count(self._threads):
            yield


@contextmanager
def _thread_count(threads: int | None) -> Iterator[None]:
    """The count belongs to the process, so engines that change it take turns, and put it back."""
    if threads is None:
        yield
        return
    with _THREAD_COUNT:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def _find_device(name: str) -> torch.device:
    available = {"cpu": lambda: True, "cuda": torch.cuda.is_available}
    available["mps"] = torch.backends.mps.is_available
    if name not in available or not available[name]():
        raise InputError(
            f"torch {torch.__version__} finds no {name} device on this machine. Use the device "
            "cpu, or install a build of torch that supports your GPU."
        )
    return torch.device(name)


def _tallies(account: Account | None, size: int) -> Records:
    tallies = np.zeros(size, TALLY)
    tallies["equity"] = 1
    if account:
        _fetch(tally(account), tallies)
    return tallies


def _trade_records(account: Account | None) -> Records:
    """The first individual's trades."""
    if not account:
        return np.zeros(0, TRADE)
    columns = {
        **account.trades._asdict(),
        **account.fills._asdict(),
        "equity_before": account.settled[:, :-1],
        "equity_after": account.settled[:, 1:],
    }
    records = np.zeros(int(account.taken[0].sum()), TRADE)
    _fetch({name: columns[name][0, : len(records)] for name in TRADE.names or ()}, records)
    return records


def _fetch(columns: dict[str, torch.Tensor], records: Records) -> None:
    """Copy columns to the host, in one transfer for each type."""
    for dtype in {column.dtype for column in columns.values()}:
        names = [name for name, column in columns.items() if column.dtype == dtype]
        block = torch.stack([columns[name] for name in names]).cpu().numpy()
        for name, values in zip(names, block, strict=True):
            records[name] = values
