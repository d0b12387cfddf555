"""The returns that the luck test flips: known weights times unknown moves, less the costs."""

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.window import Window
from evobt import Add, Long, Portfolio, Reduce, Short, trade
from ohlcv.panel import join
from ohlcv.timeframes import DAY, HOUR
from optimizer.validation.timing import Timing, hedged
from tests.backtest.support import FREE, make_candles, rules_of


def walk(seed, count=400, drift=0.0, times=None):
    steps = np.random.default_rng(seed).normal(drift - 0.01**2 / 8, 0.005, (count, 4))
    path = 100 * np.exp(steps.cumsum()).reshape(steps.shape)
    ends = {"open": path[:, 0], "close": path[:, -1]}
    return make_candles(ends | {"high": path.max(1), "low": path.min(1)}, times=times)


def timed(function, candles, costs=FREE):
    rules = rules_of(function)
    candles = candles.warming_up(rules.warmup)
    window = Window(rules.warmup, len(candles) - 1)
    replay = open_engine(rules, candles).replay(rules.defaults, window, costs)
    return Timing(rules, costs, {"": (candles, window)}).returns([[(window, replay)]])


def t_value(returns):
    return returns.sum() / np.linalg.norm(returns)


def test_the_hedge_leaves_no_exposure_and_reads_no_later_weight():
    weights = np.random.default_rng(0).random((2, 50))
    assert hedged(weights).sum(axis=1) == pytest.approx([0, 0], abs=1e-12)
    changed = np.hstack([weights[:, :30], 9 * weights[:, 30:]])
    np.testing.assert_array_equal(hedged(changed)[:, :30], hedged(weights)[:, :30])


def scaling(_, bars):
    close = bars.close
    rungs = {"add": Add(limit=trade.first_price * 0.995), "size": 0.4, "max_bars": 6}
    rungs["reduce"] = Reduce(0.5, limit=trade.first_price * 1.005)
    return Long(close < close.sma(5), enter_limit=close * 0.998, stop=close * 0.985, **rungs)


def test_no_bars_return_depends_on_a_later_bar():
    real, other = walk(0), walk(1)
    scale = real.columns["close"][199] / other.columns["close"][199]
    spliced = {
        n: np.append(v[:200], scale * other.columns[n][200:]) for n, v in real.columns.items()
    }
    before, after = timed(scaling, real), timed(scaling, make_candles(spliced))
    np.testing.assert_array_equal(before[:196], after[:196])
    assert (before[196:] != after[196:]).any()


def laggards(_, bars):
    leads = (-bars.close.roc(60)).cross_rank() <= 10
    return Portfolio(Long(enter=leads, exit=~leads), max_positions=10)


@pytest.mark.parametrize(
    ("function", "symbols", "drift"),
    [
        (scaling, 1, 0.0),
        (lambda _, bars: Long(bars.close < bars.close.sma(20), max_bars=10), 1, 0.0003),
        (lambda _, bars: Short(bars.close > bars.close.sma(20), max_bars=10), 1, -0.0003),
        (laggards, 20, 0.0),
    ],
    ids=["rungs", "rising", "falling", "laggards"],
)
def test_on_random_walks_timing_earns_nothing(function, symbols, drift):
    found = []
    for seed in range(60):
        each = {f"S{n}": walk([seed, n], drift=drift) for n in range(symbols)}
        found.append(t_value(timed(function, join(each) if symbols > 1 else each["S0"])))
    assert abs(np.mean(found)) < 0.4
    assert 0.7 < np.std(found) < 1.3


def test_holding_the_symbol_that_always_drifts_most_is_no_skill():
    def leader(_, bars):
        leads = bars.close.roc(60).cross_rank() <= 1
        return Portfolio(Long(enter=leads, exit=~leads), max_positions=1)

    found = [
        t_value(timed(leader, join({f"S{n}": walk([seed, n], drift=n / 5000) for n in range(4)})))
        for seed in range(60)
    ]
    assert abs(np.mean(found)) < 0.4


def test_foresight_shows_and_costs_count_against_it():
    real = walk(0)
    rises = np.append(real.columns["close"][1:] > real.columns["open"][1:], False)
    knowing = make_candles({**real.columns, "volume": rises})

    def rules(_, bars):
        return Long(bars.volume > 0, exit=bars.volume < 1)

    assert t_value(timed(rules, knowing)) > 10
    for costs in (Costs(100, 0), Costs(0, 100), Costs(0, 0, long_rate_pct=1000)):
        assert t_value(timed(rules, knowing, costs)) < 0


def test_symbols_whose_bars_overlap_are_flipped_in_longer_periods():
    rules = rules_of(scaling)

    def periods(hours):
        each = {h: walk(0, times=DAY * np.arange(400) // 2 + h * HOUR) for h in hours}
        return Timing(rules, FREE, {h: (own, Window(0, 399)) for h, own in each.items()}).periods

    assert (periods([0, 12]), periods([0, 5])) == (401, 50)
