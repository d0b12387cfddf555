"""The compiled engine's shortcuts change no result: chunks, tiles, stages, buckets, probes."""

import operator
import random

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.engines.numba import chunks, driver, engine
from backtest.engines.numba.compiled import compile_rules
from backtest.engines.numba.series.interpreter import CODES
from backtest.window import Window
from benchmarks.workloads import EXAMPLES
from evobt import Float, Int, Long
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy
from tests.backtest.engines.test_random_graphs import MANAGED_SEEDS
from tests.backtest.random_graphs import draw_candles, draw_params, draw_plan
from tests.backtest.random_managed_graphs import draw_managed_plan
from tests.backtest.support import FREE, make_candles, real_candles, rules_of


def uniform(rules, count, seed=0):
    rng = random.Random(seed)
    return np.array([[g.from_unit(rng.random()) for g in rules.genes] for _ in range(count)])


def assert_the_same_in_chunks(monkeypatch, rules, candles, population, window):
    def results():
        opened, costs = open_engine(rules, candles, engine="numba"), Costs(long_rate_pct=5)
        tallies = opened.score(population, window, costs)
        busiest = population[tallies["trades"].argmax()]
        return tallies, opened.replay(busiest, window, costs).trades

    whole, origins, work = results(), set(), driver.work
    monkeypatch.setattr(chunks, "WHOLE", 0)
    monkeypatch.setattr(chunks, "STRIDE", 128)
    monkeypatch.setattr(
        "backtest.engines.numba.engine.work",
        lambda *args: origins.add(args[6].origin) or work(*args),
    )
    assert [each.tobytes() for each in results()] == [each.tobytes() for each in whole]
    assert len(origins) > 2
    assert len(whole[1]) > 0


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_strategy_is_the_same_to_the_bit_in_chunks(monkeypatch, name):
    candles = real_candles("demo:edge")
    rules = trace(BUILT_IN[name], candles.bar_length)
    window = Window(rules.warmup + 77, len(candles) - 3)
    assert_the_same_in_chunks(monkeypatch, rules, candles, uniform(rules, 40), window)


@pytest.mark.parametrize(
    ("draw", "seed"),
    [*((draw_managed_plan, s) for s in MANAGED_SEEDS), *((draw_plan, s) for s in range(4))],
)
def test_a_random_strategy_is_the_same_to_the_bit_in_chunks(monkeypatch, draw, seed):
    rng, rules = random.Random(seed), draw(seed).rules()
    candles = draw_candles(rng, 4000)
    population = np.array([rules.encode(draw_params(rng)) for _ in range(24)])
    window = Window(rng.choice([rules.warmup, 1100]), rng.choice([3999, 3200, 3201]))
    assert_the_same_in_chunks(monkeypatch, rules, candles, population, window)


def test_neighbours_that_take_turns_on_tiles_score_as_each_does_alone():
    candles = real_candles("demo:edge").head(3 * driver.TILE + 500)
    strategy = load_strategy(str(EXAMPLES / "channel_breakout.py")).strategy
    rules, costs = trace(strategy, candles.bar_length), Costs(long_rate_pct=5)
    population, window = uniform(rules, 24), Window(driver.TILE - 1, len(candles) - 2)
    population[:, :2] = [[120, 60], [20, 5]] * 12  # the windows, and so the tables
    opened = open_engine(rules, candles, engine="numba")
    together = opened.score(population, window, costs)
    assert len(set(together["equity"])) > 12
    alone = [opened.replay(row, window, costs).tally for row in population]
    assert together.tobytes() == np.concatenate(alone).tobytes()


def test_values_outside_the_ranges_share_no_table_with_those_inside():
    candles = real_candles("demo:edge").head(3000)
    rules, window = trace(BUILT_IN["ema_cross"], candles.bar_length), Window(900, 2999)
    population = np.array([[5, 600], [3, 600], [4, 600], [5, 700], [5, 800], [5, 600.0]] * 9)
    together = open_engine(rules, candles, engine="numba").score(population, window, FREE)
    assert len(set(together["equity"])) == 5
    for row, tally in zip(population[:6], together, strict=False):
        alone = open_engine(rules.pinned(row), candles, engine="numba").replay(row, window, FREE)
        assert alone.tally.tobytes() == tally.tobytes()


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_buckets_pass_exactly_the_bars_that_the_comparison_does(compare):
    def enter(self, bars):  # the threshold is missing below 0, and the table where volume is 0
        table = bars.column("x") * (bars.volume / bars.volume)
        return Long(enter=compare(table, self.level.sqrt()) & (bars.volume < 3), max_bars=1)

    rng, size = np.random.default_rng(0), 1003
    levels = np.array([1, 2.25, 4, 2.26, 0.25, 9, 1e6, -1.0])  # the last four are out of range
    with np.errstate(invalid="ignore"):
        thresholds = np.sqrt(levels)
    near = thresholds[:-1, None] + [0, 4e-16, -4e-16, 1e-3, -1e-3]
    x = np.where(rng.random(size) < 0.5, rng.choice(near.ravel(), size), rng.normal(1.5, 2, size))
    volume = rng.choice([0, 1, 2, 4], size)
    candles = make_candles({"close": np.ones(size), "volume": volume, "x": x})
    rules = rules_of(enter, level=Float(1, 4))
    stages = compile_rules(rules, confirming=True).program.stages
    assert "bucket" in [CODES[each.code] for stage in stages for each in stage.instructions]

    opened, window = open_engine(rules, candles, engine="numba"), Window(0, size - 1)
    for level, threshold in zip(levels, thresholds, strict=True):
        signals = np.flatnonzero(compare(x, threshold) & np.isin(volume, (1, 2)))
        trades = opened.replay(np.array([level]), window, FREE).trades
        assert trades["signal_bar"].tolist() == signals[signals < size - 1].tolist()


def seldom_confirmed(self, bars):
    wide = bars.true_range.sma(self.inner).zscore(self.outer) > 2.5
    return Long(enter=(bars.close > bars.close.sma(self.inner)) & wide, max_bars=3)


def test_an_individual_with_too_many_probes_gets_the_same_trades_from_tables(monkeypatch):
    candles = real_candles("demo:edge").head(6000)
    rules = rules_of(seldom_confirmed, inner=Int(5, 9), outer=Int(50, 90))
    population, window, plans, run = uniform(rules, 8), Window(200, 5999), [], engine.run
    monkeypatch.setattr(engine, "run", lambda *args: plans.append(args[0].plan) or run(*args))
    ours = open_engine(rules, candles, engine="numba").score(population, window, FREE)
    assert [plan.confirms for plan in plans] == [True, False]

    theirs = open_engine(rules, candles, engine="torch", device="cpu").score(
        population, window, FREE
    )
    assert ours["trades"].min() > 5
    for name in ours.dtype.names:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-9, atol=1e-12)
