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
from backtest.engines.base import open_engine
from backtest.engines.torch import TorchEngine
from backtest.engines.torch.mark_to_market import SEGMENT
from backtest.hardware.devices import DeviceError, WorkerSpec
from backtest.records import Reason
from backtest.window import Window
from features.genes.types import Float, Int
from features.trade import trade
from ohlcv.candles import Candles
from ohlcv.timeframes import DAY
from strategy.base import Strategy, trace
from strategy.builtin import BUILT_IN
from strategy.sides import Long, Short
from tests.backtest.support import backtest

BAR = DAY // 96
MEGABYTE = 1 << 20
DEAR = Costs(maker_fee_bp=-1, long_rate_pct=20, short_rate_pct=-7)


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


class Fussy(Strategy):
    """Orders on both sides at nearly every bar, with every way to manage a trade."""

    window = Int(2, 40)
    width = Float(1e-5, 0.005)
    rest = Int(0, 2)

    def rules(self, bars):
        close, gap = bars.close, self.width * bars.close
        spread = trade.at_signal(close.std(self.window))
        rest = {
            "exit": (abs(trade.best - close) > 6 * spread) | (close.zscore(self.window) > 3),
            "moving_stop": trade.trailing_stop(self.width, after=self.width),
            "moving_target": trade.roi([(0, 3 * self.width), (self.window, self.width)]),
            "trail": 3 * gap,
            "cooldown": self.rest,
            "risk": 0.01,
        }
        return (
            Long(True, enter_stop=close * 1.001, stop=close - 2 * gap, **rest),
            Short(True, enter_limit=close * 1.0005, target=close - 2 * gap, **rest),
        )


class Patient(Strategy):
    """A candidate at every bar, whose trades never end on the same one."""

    hold = Int(1, 1_000_000)

    def rules(self, bars):
        return Long(True, exit=trade.bars >= self.hold)


STRATEGIES = {**BUILT_IN, "restless": Restless, "fussy": Fussy}
every_strategy = pytest.mark.parametrize("name", STRATEGIES)


class Watch(TorchDispatchMode):
    """Counts operations, their results' elements, and the most bytes that those held at once."""

    def __init__(self):
        super().__init__()
        self.operations = self.elements = self.peak = 0
        self.live = weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.operations += 1
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                self.elements += leaf.numel()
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


def engine_for(rules, candles, *, threads=1, memory=1 << 30, precision="float64"):
    return TorchEngine(rules, candles, WorkerSpec("torch", "cpu", None, threads, memory, precision))


def operations(name, bars, size):
    rules, candles, population, window = problem(name, bars, size)
    engine = engine_for(rules, candles)
    assert engine.batch_size(window) >= size
    with Watch() as watch:
        engine.score(population, window, Costs())
    return watch.operations


@every_strategy
def test_a_score_is_the_same_to_the_bit_whatever_the_batch_and_threads(name):
    rules, candles, population, window = problem(name, 4001, 5 if name == "fussy" else 17)
    costs = DEAR if name == "fussy" else Costs()
    population[-1] = population[0]
    whole = engine_for(rules, candles).score(population, window, costs)
    assert whole["trades"].sum() > len(population)
    for threads, memory in ((2, 1 << 30), (3, 8 * MEGABYTE), (1, 0)):
        engine = engine_for(rules, candles, threads=threads, memory=memory)
        assert engine.score(population[::-1], window, costs)[::-1].tobytes() == whole.tobytes()
    assert engine.replay(population[3], window, costs).tally.tobytes() == whole[3].tobytes()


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
        engine.score(population, window, DEAR)
    assert 1 < engine.batch_size(window) < len(population) / 2
    assert 4 * MEGABYTE < watch.peak <= 32 * MEGABYTE


def test_managed_trades_on_nearly_every_bar_stay_within_the_memory_budget():
    rules, candles, population, window = problem("fussy", 2500, 16)
    population[:, 1:] = 1e-5, 0
    with Watch() as watch:
        engine = engine_for(rules, candles, memory=12 * MEGABYTE)
        tallies = engine.score(population[: engine.batch_size(window)], window, DEAR)
    assert len(tallies) > 1
    assert tallies["trades"].min() > 0.7 * len(window)
    assert 4 * MEGABYTE < watch.peak <= 12 * MEGABYTE


def test_managed_trades_of_any_length_agree_with_numba():
    rules, candles, population, window = problem("fussy", 4000, 6)
    population[:, 1] = np.geomspace(1e-5, 0.03, len(population))
    engine, other = engine_for(rules, candles), open_engine(rules, candles, engine="numba")
    tallies, expected = (each.score(population, window, DEAR) for each in (engine, other))
    for name in tallies.dtype.names:
        np.testing.assert_allclose(tallies[name], expected[name], rtol=1e-9, err_msg=name)
    widest = population[-1]
    trades, expected = (each.replay(widest, window, DEAR).trades for each in (engine, other))
    assert (trades["last_held"] - trades["entry_bar"]).max() > 100
    for name in trades.dtype.names:
        np.testing.assert_allclose(trades[name], expected[name], rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("hold", [1, SEGMENT - 1, SEGMENT, SEGMENT + 1, 2 * SEGMENT + 1])
def test_trades_that_follow_on_each_other_tally_as_their_equity_reads(hold):
    class Busy(Strategy):
        def rules(self, bars):
            return Short(True, max_bars=hold)

    candles, window = random_walk(2100), Window(0, 2099)
    rules = trace(Busy, BAR)
    replay = engine_for(rules, candles).replay(np.array([]), window, DEAR)
    equity = backtest("numba", rules, candles, costs=DEAR).equity.to_numpy()
    returns = equity[1:] / equity[:-1] - 1
    expected = {
        "returns": returns.sum(),
        "squares": (returns**2).sum(),
        "downside_squares": (returns.clip(max=0) ** 2).sum(),
        "max_drawdown": 1 - (equity / np.maximum.accumulate(equity)).min(),
    }
    assert {name: replay.tally[name].item() for name in expected} == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize("share", [1, 4])
def test_long_managed_trades_are_not_read_for_every_candidate(share):
    def elements(bars):
        engine, hold = engine_for(trace(Patient, BAR), random_walk(bars + 1)), bars // share
        with Watch() as watch:
            trades = engine.replay(np.array([hold]), Window(0, bars), Costs()).trades
        assert trades["last_held"].tolist() == list(range(hold, bars + 1, hold))
        return watch.elements

    assert elements(8000) < 16 * elements(1000)  # to read them all would take 64 times as much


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
    expected = engine_for(rules, candles).score(population, window, DEAR)
    with torch.device("meta"):  # what lands there has no values
        scored = engine_for(rules, candles).score(population, window, DEAR)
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
        "import backtest.engines.torch\n"
    )
    env = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
    root = Path(__file__).parents[3]
    ran = subprocess.run([sys.executable, "-c", script], env=env, cwd=root, capture_output=True)
    assert ran.stderr.strip() == b"PASSIVE"


@pytest.mark.parametrize(("device", "module"), [("cuda", torch.cuda), ("mps", torch.backends.mps)])
def test_a_missing_device_is_refused_by_name(device, module, monkeypatch):
    monkeypatch.setattr(module, "is_available", lambda: False)
    with pytest.raises(DeviceError, match=f"no {device} device"):
        open_engine(trace(Restless, BAR), random_walk(50), device=device)
