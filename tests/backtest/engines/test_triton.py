"""The fused kernel against numba, and its compilation. The rules' own tests run it on candles."""

import os
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import open_engine, open_worker_engine
from backtest.engines.compiler.plan import plan
from backtest.hardware.allocation import allocate
from backtest.hardware.devices import (
    GB,
    DeviceError,
    Gpu,
    Hardware,
    WorkerSpec,
    check_choice,
    check_triton,
)
from backtest.window import Window
from benchmarks.workloads import draw_genes, last_bars
from evobt import Int, Long
from ohlcv.loader import open_candles
from ohlcv.support.errors import InputError
from optimizer.evaluators.base import Job
from optimizer.evaluators.factory import open_evaluator
from optimizer.options import Acceleration
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.random_graphs import draw_candles, draw_params, draw_plan
from tests.backtest.random_managed_graphs import draw_costs, draw_managed_plan
from tests.backtest.support import rules_of

pytestmark = pytest.mark.triton

ROOT = Path(__file__).parents[3]
LANES = 32  # of one block, which costs the interpreter no more than one lane
CARD = Gpu("cuda", "Card", "0", 80 * GB, 80 * GB)


def assert_same(found, expected):
    assert len(found) == len(expected)
    for name in expected.dtype.names:
        np.testing.assert_allclose(found[name], expected[name], 1e-9, 1e-12, err_msg=name)


def agreed(rules, candles, population, window, costs):
    """The tallies, which must be numba's."""
    engine = open_engine(rules, candles, engine="triton")
    assert engine.name == "triton"
    tallies = engine.score(population, window, costs)
    assert_same(tallies, open_engine(rules, candles).score(population, window, costs))
    return tallies


def narrowed(rules):
    """Individuals that warm up soon, for the interpreter takes smoothers through all of that."""
    drawn = draw_genes(rules, 8 * LANES, 0)
    warmups = np.array([rules.pinned(each).warmup for each in drawn])
    rows = np.argsort(warmups, kind="stable")[:LANES]
    return drawn[rows], int(warmups[rows].max())


def compiling(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("draw", "seed"),
    [*((draw_plan, seed) for seed in (0, 1, 2)), *((draw_managed_plan, n) for n in (1, 3, 5))],
)
def test_a_random_graph_gives_numbas_tallies(draw, seed):
    rng, rules = random.Random(seed), draw(seed).rules()
    candles = draw_candles(rng, rules.warmup + 27, wild=seed % 2 == 0)
    costs = replace(draw_costs(rng), close_fills=seed % 3 == 0)
    population = np.array([rules.encode(draw_params(rng)) for _ in range(LANES - 2)])
    window = Window(rules.warmup, len(candles) - 2)
    assert agreed(rules, candles, population, window, costs)["trades"].any()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_gives_numbas_tallies_on_real_bars(shared, name):
    bars = last_bars(shared / "data" / "ADAUSDT-15m.csv.gz", 6000)
    candles = open_candles(bars)
    rules = trace(BUILT_IN[name], candles.bar_length)
    population, first = narrowed(rules)
    # The earliest stretch of 25 bars in which numba finds that a few of them trade.
    numba = open_engine(rules, candles)
    windows = (Window(at, at + 25) for at in range(first, 5900, 20))
    window = next(w for w in windows if numba.score(population, w, Costs())["trades"].sum() > 2)
    stretch = open_candles(bars.iloc[window.first - first : window.last + 1])
    assert agreed(rules, stretch, population, Window(first, first + 25), Costs())["trades"].any()


def test_a_smoother_equals_its_own_highest():
    def at_its_high(self, bars):
        mean = (bars.close - bars.open).ema(self.length)
        return Long(enter=mean >= mean.highest(3), max_bars=1)

    rules = rules_of(at_its_high, length=Int(2, 9, default=3))
    candles = draw_candles(random.Random(2), rules.warmup + 27, wild=True)
    window = Window(rules.warmup, len(candles) - 1)
    tallies = agreed(rules, candles, draw_genes(rules, LANES, 0), window, Costs())
    assert tallies["trades"].all()


def probing(self, bars):
    """Its mean and deviation have two genes, and span whole blocks of a summary."""
    swing = bars.close.ema(self.fast) - bars.close
    unusual = swing > swing.sma(self.slow) - swing.std(self.slow)
    return Long(
        enter=(bars.close < bars.open) & unusual, stop=bars.low - swing.std(self.slow), max_bars=2
    )


@pytest.fixture
def probed():
    rules = rules_of(probing, fast=Int(2, 6, default=3), slow=Int(5, 100, default=70))
    assert plan(rules.sides, fused=True).probes
    candles = draw_candles(random.Random(1), 120)
    return rules, candles, draw_genes(rules, LANES + 3, 0), Window(rules.warmup, rules.warmup + 7)


def test_probes_agree_and_no_batch_changes_a_bit(probed, monkeypatch):
    from backtest.engines.triton import engine as module

    rules, candles, population, window = probed
    whole = agreed(*probed, Costs())
    assert len(np.unique(whole["equity"])) > 3
    monkeypatch.setattr(module, "LARGEST_BATCH", 20)
    engine = open_engine(rules, candles, engine="triton")
    assert engine.score(population[::-1], window, Costs())[::-1].tobytes() == whole.tobytes()
    starved = open_engine(rules, candles, engine="triton", memory=0)
    assert starved.score(population[:2], window, Costs()).tobytes() == whole[:2].tobytes()


def test_running_out_of_memory_halves_the_batch(probed, monkeypatch):
    import torch

    from backtest.engines.triton.tables import TableStore

    rules, candles, population, window = probed
    make, counts, most = TableStore.columns, [], 2

    def make_few(*arguments):
        counts.append(arguments[-1])
        if counts[-1] > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return make(*arguments)

    monkeypatch.setattr(TableStore, "columns", make_few)
    assert agreed(rules, candles, population[:3], window, Costs())["trades"].any()
    assert counts[0] == sum(counts[1:]) == 3
    most = 0
    with pytest.raises(DeviceError, match="too little memory"):
        agreed(*probed, Costs())


def test_a_later_generation_makes_no_table(probed, monkeypatch):
    from backtest.engines.torch.series import Batch

    def rising(self, bars):
        return Long(enter=bars.close > bars.close.sma(self.length), max_bars=2)

    _, candles, _, window = probed
    rules = rules_of(rising, length=Int(2, 40, default=3))
    engine = open_engine(rules, candles, engine="triton")
    engine.score(draw_genes(rules, 4, 0), window, Costs())
    monkeypatch.setattr(Batch, "compute", None)
    later = draw_genes(rules, LANES, 1)
    expected = open_engine(rules, candles).score(later, window, Costs())
    assert expected["trades"].any()
    assert_same(engine.score(later, window, Costs()), expected)


def test_it_scores_in_a_pool(probed):
    rules, candles, population, window = probed
    found = {}
    for engine, workers in (("numba", 1), ("triton", 2)):
        with open_evaluator(rules, Costs(), Acceleration(engine=engine, workers=workers)) as scorer:
            (found[engine],) = scorer.score([Job(scorer.load(candles), window, population)])
            assert (scorer.engine, scorer.placement.fallback) == (engine, None)
    np.testing.assert_allclose(found["triton"], found["numba"], rtol=1e-9, atol=1e-12)


def test_it_is_chosen_only_by_name_and_takes_one_worker_a_card():
    hardware = Hardware(16, (CARD, replace(CARD, visible="1")))
    assert {spec.engine for spec in allocate(hardware).specs} == {"torch"}
    allocation = allocate(hardware, engine="triton")
    assert [(s.engine, s.visible) for s in allocation.specs] == [("triton", "0"), ("triton", "1")]
    assert (allocation.pool, allocation.note) == (True, None)


def test_it_needs_cuda(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for device in ("cpu", "mps"):
        with pytest.raises(InputError, match="only on an NVIDIA GPU"):
            check_choice("triton", device)
    for gpus in ((), (replace(CARD, kind="mps"),)):
        with pytest.raises(DeviceError, match="only on an NVIDIA GPU"):
            allocate(Hardware(2, gpus), engine="triton")


def test_a_triton_that_is_old_or_missing_is_named(probed, monkeypatch):
    monkeypatch.setattr("triton.__version__", "3.10.0+git")
    check_triton()
    monkeypatch.setattr("triton.__version__", "3.5.1")
    with pytest.raises(DeviceError, match=r"3\.6 or later, but this is 3\.5\.1"):
        check_triton()
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(DeviceError, match="cannot be imported"):
        open_worker_engine(*probed[:2], WorkerSpec("triton", "cuda", None, 1, GB, "float64"))


def test_the_kernel_compiles_for_the_oldest_cards():
    # Between them: probes, smoothers, tables, both sides, entry orders and managed exits.
    names = ["seller_exhaustion", "ema_cross", "channel_breakout", "roi_trail"]
    done = compiling("benchmarks.kernels", "--capabilities", "75", "--strategies", *names)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"`(\w+)` \| \d+ / \d+", done.stdout) == names


def test_a_launch_compiles_once_for_each_graph_and_as_it_does_without_a_card():
    done = compiling("tests.backtest.hardware.fake_driver")
    assert done.returncode == 0, done.stderr


def test_the_report_on_a_card_says_when_there_is_none(monkeypatch, capsys):
    from benchmarks.gpu import __main__ as gpu

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu.main([]) == 1
    assert "Nothing was run. There is no cuda device" in capsys.readouterr().err


def test_the_cards_tests_need_only_pytest():
    from benchmarks.gpu.testing import GROUPS

    script = (
        "import sys, pytest\n"
        "sys.modules.update(dict.fromkeys(['hypothesis', 'talib', 'playwright', 'ray', 'xdist']))\n"
        "sys.exit(pytest.main(['--collect-only', '-q', *sys.argv[1:]]))"
    )
    files = sorted({f"tests/{group.file}" for group in GROUPS})
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", script, *files]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert all(file in done.stdout for file in files)
