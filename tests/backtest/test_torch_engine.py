"""What is peculiar to the torch engine: batches, threads, operations and memory."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from backtest.costs import Costs
from backtest.engine import open_engine
from backtest.records import Reason
from backtest.torch_engine import TorchEngine
from backtest.window import Window
from features.genes import Float, Int
from ohlcv.candles import Candles
from ohlcv.clock import DAY
from ohlcv.errors import InputError
from strategy.base import Strategy, trace
from strategy.builtin import BUILT_IN
from strategy.sides import Long, Short

BAR = DAY // 96
MEGABYTE = 1 << 20


class Restless(Strategy):
    """A trade on nearly every bar, with every kind of exit."""

    window = Int(2, 40)
    width = Float(1e-6, 1e-5)
    hold = Int(1, 3)

    def rules(self, bars):
        close = bars.close
        mean, gap = close.ema(self.window), self.width * close
        rest = {"trail": gap, "max_bars": self.hold, "exit": close.zscore(self.window) > 3}
        return (
            Long(close > mean, stop=close - gap, target=close + gap, **rest),
            Short(close < mean, stop=close + gap, target=close - gap, **rest),
        )


STRATEGIES = {**BUILT_IN, "restless": Restless}
every_strategy = pytest.mark.parametrize("name", STRATEGIES)


class Watch(TorchDispatchMode):
    """Counts operations, and the most bytes that their results held at once."""

    def __init__(self):
        super().__init__()
        self.operations = self.peak = 0
        self.live = weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.operations += 1
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                self.live[leaf.untyped_storage()] = leaf.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.live.values()))
        return result


def candles_of(**columns):
    return Candles(BAR * np.arange(len(columns["close"])), columns, BAR)


def random_walk(bars):
    random = np.random.default_rng(1)
    swell = np.exp(np.sin(np.arange(bars) / 70))
    close = 100 * np.exp(np.cumsum(0.004 * swell * random.standard_normal(bars)))
    opens = np.append(100, close[:-1])
    above, below = 1 + 0.004 * swell * random.random((2, bars))
    return candles_of(
        open=opens,
        high=np.maximum(opens, close) * above,
        low=np.minimum(opens, close) / below,
        close=close,
        volume=swell * random.lognormal(size=bars),
    )


def problem(name, bars, size):
    rules, random = trace(STRATEGIES[name], BAR), np.random.default_rng(2)
    population = [[gene.from_unit(random.random()) for gene in rules.genes] for _ in range(size)]
    return rules, random_walk(bars), np.array(population), Window(rules.warmup, bars - 1)


def engine_for(rules, candles, *, threads=1, memory=1 << 30, **options):
    return TorchEngine(rules, candles, device="cpu", threads=threads, memory=memory, **options)


def operations(name, bars, size):
    rules, candles, population, window = problem(name, bars, size)
    engine = engine_for(rules, candles)
    assert engine.batch_size(window) >= size
    with Watch() as watch:
        engine.score(population, window, Costs())
    return watch.operations


@every_strategy
def test_a_score_is_the_same_to_the_bit_whatever_the_batch_and_threads(name):
    rules, candles, population, window = problem(name, 4001, 17)
    population[-1] = population[0]
    whole = engine_for(rules, candles).score(population, window, Costs())
    assert whole["trades"].sum() > len(population)
    for threads, memory in ((2, 1 << 30), (3, 8 * MEGABYTE), (1, 0)):
        engine = engine_for(rules, candles, threads=threads, memory=memory)
        assert engine.score(population[::-1], window, Costs())[::-1].tobytes() == whole.tobytes()
    assert engine.replay(population[3], window, Costs()).tally.tobytes() == whole[3].tobytes()


@pytest.mark.parametrize("name", ["rsi_reversion", "restless"])
def test_operations_do_not_grow_with_individuals(name):
    # A larger batch may hold one more length of window, of trade or of chain.
    assert operations(name, 1000, 256) < 1.2 * operations(name, 1000, 32)


@pytest.mark.parametrize("name", ["breakout", "restless"])
def test_operations_grow_only_with_the_logarithm_of_the_bars(name):
    assert operations(name, 64_000, 4) < 1.5 * operations(name, 2000, 4)


@pytest.mark.parametrize("name", ["seller_exhaustion", "restless"])
def test_tensors_stay_within_the_memory_budget(name):
    rules, candles, population, window = problem(name, 5000, 48)
    with Watch() as watch:
        engine = engine_for(rules, candles, memory=32 * MEGABYTE)
        engine.score(population, window, Costs())
    assert 1 < engine.batch_size(window) < len(population) / 2
    assert 4 * MEGABYTE < watch.peak <= 32 * MEGABYTE


def test_an_empty_population_has_no_tallies():
    rules, candles, population, window = problem("breakout", 1100, 1)
    assert len(engine_for(rules, candles).score(population[:0], window, Costs())) == 0


@pytest.mark.parametrize("side", [Long, Short])
def test_a_trail_on_a_grid_of_ticks_rounds_as_the_rule_is_written(side):
    class Ticks(Strategy):
        trail = Float(0.01, 1.0)

        def rules(self, bars):
            return side(True, trail=self.trail)

    close = (1000 + np.cumsum(np.random.default_rng(3).integers(-1, 2, 3000))) / 100
    candles = candles_of(open=close, high=close, low=close, close=close)
    engine = engine_for(trace(Ticks, BAR), candles)
    prices = close if side is Long else -close
    for trail in (0.03, 0.05, 0.07, 0.1):
        expected, best = [], prices[0]
        for bar in range(1, len(prices)):
            if prices[bar] <= best - trail:
                expected.append(bar)
                best = prices[bar]
            best = max(best, prices[bar])
        trades = engine.replay(np.array([trail]), Window(0, len(close) - 1), Costs()).trades
        assert trades["exit_bar"][trades["reason"] == Reason.STOP].tolist() == expected


@every_strategy
def test_no_tensor_is_made_on_the_default_device(name):
    rules, candles, population, window = problem(name, 3000, 6)
    expected = engine_for(rules, candles).score(population, window, Costs())
    with torch.device("meta"):  # what lands there has no values
        scored = engine_for(rules, candles).score(population, window, Costs())
    assert scored.tobytes() == expected.tobytes()


def test_the_callers_torch_is_left_as_it_was():
    rules, candles, population, window = problem("breakout", 1100, 2)
    threads = torch.get_num_threads()
    engine_for(rules, candles, threads=threads + 1).score(population, window, Costs())
    assert torch.get_num_threads() == threads
    assert torch.is_grad_enabled()


def test_threads_are_made_passive_before_torch_loads():
    script = (
        "import os, sys\n"
        "class Stop:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'torch':\n"
        "            sys.exit(os.environ.get('OMP_WAIT_POLICY'))\n"
        "sys.meta_path.insert(0, Stop())\n"
        "import backtest.torch_engine\n"
    )
    env = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
    root = Path(__file__).parents[2]
    ran = subprocess.run([sys.executable, "-c", script], env=env, cwd=root, capture_output=True)
    assert ran.stderr.strip() == b"PASSIVE"


@pytest.mark.parametrize(("device", "module"), [("cuda", torch.cuda), ("mps", torch.backends.mps)])
def test_a_missing_device_is_refused_by_name(device, module, monkeypatch):
    monkeypatch.setattr(module, "is_available", lambda: False)
    with pytest.raises(InputError, match=f"no {device} device"):
        open_engine(trace(Restless, BAR), random_walk(50), device=device)
