"""What must not change a result: the future, the batch, the threads, the memory and the scale."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.metrics import derive_metrics
from backtest.window import Window
from ohlcv.candles import PRICES
from ohlcv.timeframes import MINUTE
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.random_graphs import draw_candles, draw_plan
from tests.backtest.support import every_engine, seeded

COSTS = Costs()
DRAWN = (5, 11)
every_strategy = pytest.mark.parametrize("strategy", [*BUILT_IN, *DRAWN])


@cache
def rules_for(strategy):
    return (
        trace(BUILT_IN[strategy], 15 * MINUTE)
        if strategy in BUILT_IN
        else draw_plan(strategy).rules()
    )


@cache
def market(seed, count):
    """Random bars without missing volume, which would silence a long window."""
    candles = draw_candles(random.Random(seed), count)
    volume = np.nan_to_num(candles.columns["volume"], nan=100.0)
    return replace(candles, columns={**candles.columns, "volume": volume})


def draw_population(rules, rng, size):
    return np.array([[gene.from_unit(rng.random()) for gene in rules.genes] for _ in range(size)])


def setting(strategy):
    rules = rules_for(strategy)
    candles = market(0, 4000 if strategy in BUILT_IN else 700)
    return rules, candles, Window(rules.warmup, len(candles) - 1)


@every_strategy
@every_engine
def test_later_bars_never_change_an_earlier_trade(engine, strategy):
    rules, candles, window = setting(strategy)
    future = market(1, len(candles)).columns
    original = open_engine(rules, candles, engine=engine, device="cpu")

    def trades(bars, individual):
        opened = open_engine(rules, bars, engine=engine, device="cpu")
        return opened.replay(individual, window, COSTS).trades

    @seeded(4)
    @given(st.integers(0, 2**32))
    def check(seed):
        rng = random.Random(seed)
        people = draw_population(rules, rng, 16)
        individual = people[original.score(people, window, COSTS)["trades"].argmax()]
        before = original.replay(individual, window, COSTS).trades
        # The sharpest cut is just after a fill, where a peek of one bar would show.
        fills = [*before["entry_bar"], *before["exit_bar"]]
        cut, scale = rng.choice(fills) + 1, rng.choice([1e-3, 1.0, 1e6])
        columns = {
            name: np.concatenate([values[:cut], scale * future[name][cut:]])
            for name, values in candles.columns.items()
        }
        after = trades(replace(candles, columns=columns), individual)

        closed = before[before["exit_bar"] < cut]
        assert after[after["exit_bar"] < cut].tobytes() == closed.tobytes()
        for field in ("direction", "entry_bar", "stop", "target"):
            opened = (these[field][these["entry_bar"] < cut] for these in (before, after))
            np.testing.assert_array_equal(*opened)

    check()


@every_strategy
@every_engine
def test_a_score_is_the_same_to_the_bit_however_it_is_computed(engine, strategy):
    rules, candles, window = setting(strategy)
    population = draw_population(rules, random.Random(1), 37)
    population[20] = population[3]

    def opened(**options):
        return open_engine(rules, candles, engine=engine, device="cpu", **options)

    used = opened(threads=1)
    expected = used.score(population, window, COSTS)
    assert np.count_nonzero(expected["trades"]) > 10

    def assert_same(scorer, rows):
        assert scorer.score(population[rows], window, COSTS).tobytes() == expected[rows].tobytes()

    everyone = np.arange(len(population))
    assert_same(opened(threads=3), everyone)
    assert_same(opened(threads=2), np.random.default_rng(0).permutation(everyone))
    assert_same(opened(memory=1 << 20), everyone[:9])
    assert_same(opened(), everyone[20:21])
    # What an engine keeps from other windows, costs and individuals must not leak either.
    used.score(population[::5], Window(window.first + 9, window.last - 50), Costs(0, 40))
    for rows in (everyone[:1], everyone[1:4], everyone[:3:-1], everyone[:0]):
        assert_same(used, rows)


@pytest.mark.parametrize("strategy", BUILT_IN)
@every_engine
def test_prices_scaled_by_1e_minus_8_give_the_same_returns(engine, strategy):
    rules, candles, window = setting(strategy)
    tiny = {name: x * 1e-8 if name in PRICES else x for name, x in candles.columns.items()}
    population = draw_population(rules, random.Random(2), 12)

    def metrics(bars):
        tallies = open_engine(rules, bars, engine=engine, device="cpu").score(
            population, window, COSTS
        )
        assert tallies["trades"].any()
        return derive_metrics(tallies, bars, window, COSTS)

    np.testing.assert_allclose(metrics(replace(candles, columns=tiny)), metrics(candles), rtol=1e-8)


@every_engine
def test_an_engine_writes_to_neither_bars_nor_population(engine):
    rules, candles, window = setting("rsi_reversion")
    population = draw_population(rules, random.Random(3), 4)
    given_arrays = [population, *candles.columns.values()]
    copies = [array.copy() for array in given_arrays]
    opened = open_engine(rules, candles, engine=engine, device="cpu")
    opened.score(population, window, COSTS)
    assert len(opened.replay(population[0], window, COSTS).trades)
    assert all(map(np.array_equal, given_arrays, copies))
