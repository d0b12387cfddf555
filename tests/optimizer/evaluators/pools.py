"""What the pool's tests share: small work, its right answer, and things that misbehave."""

import os
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.hardware.devices import DEFAULT_MEMORY, WorkerSpec
from backtest.metrics import derive_metrics
from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.timeframes import DAY
from optimizer.evaluators.base import Evaluator, Job
from strategy.base import trace
from strategy.builtin.ema_cross import EmaCross

COSTS = Costs()
RULES = trace(EmaCross, DAY)
BARS = 2000
WINDOW = Window(RULES.warmup, BARS - 1)


def spec(engine="numba", **changes):
    return replace(WorkerSpec(engine, "cpu", None, 1, DEFAULT_MEMORY, "float64"), **changes)


def pool_stand_in(workers):
    """It counts the cells of what it loads, and starts nothing."""

    class Idle(Evaluator):
        reports, score, _prepare = [spec()] * workers, None, staticmethod(id)

    return Idle()


def walk(seed, source="walk"):
    close = 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.01, BARS)))
    columns = dict.fromkeys(("open", "high", "low", "close"), close)
    return Candles(DAY * np.arange(BARS), columns, DAY, source)


def draw(size, seed=0):
    units = np.random.default_rng(seed).random((size, len(RULES.genes)))
    rows = [[gene.from_unit(u) for gene, u in zip(RULES.genes, row, strict=True)] for row in units]
    return np.array(rows, dtype=np.float64).reshape(units.shape)


def in_process(candles, population, window=WINDOW, engine="numba"):
    tallies = open_engine(RULES, candles, engine=engine, device="cpu").score(
        population, window, COSTS
    )
    return derive_metrics(tallies, candles, window, COSTS)


def assert_scores(pool, candles, window=WINDOW):
    """The pool gives what this process gives, to the bit."""
    population = draw(24)
    [got] = pool.score([Job(candles.key, window, population)])
    expected = in_process(candles, population, engine=pool.engine)
    assert len(np.unique(expected, axis=0)) > 12
    np.testing.assert_array_equal(got, expected)


def pids(pool):
    return [report.pid for report in pool.reports]


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Trap:
    """Stands for a value. Whoever unpickles it makes the next of some calls, and gets the value.

    It counts in files, since it does not outlive the workers that it kills.
    """

    def __init__(self, value, *calls):
        self.value, self.calls = value, calls
        self.folder = Path(f"trap-{id(self)}").resolve()
        self.folder.mkdir()

    def __getattr__(self, name):
        return getattr(self.value, name)

    def __reduce__(self):
        return _spring, (self.value, self.calls, self.folder)

    @property
    def sprung(self):
        return len(list(self.folder.iterdir()))


def _spring(value, calls, folder):
    for turn, call in enumerate(calls):
        try:
            (folder / str(turn)).touch(exist_ok=False)
        except FileExistsError:
            continue
        call()
        break
    return value


def die():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def hang():
    threading.Event().wait()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
